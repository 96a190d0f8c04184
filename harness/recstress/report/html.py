"""A document as one HTML file that needs no network."""

from enum import StrEnum

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from recstress.report.document import Document
from recstress.report.text import plain


def html(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("recstress.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"plain": plain, "kind": lambda block: type(block).__name__}
    environment.tests["verdict"] = lambda cell: isinstance(cell, StrEnum)
    return environment.get_template("page.html").render(document=document, plotly=get_plotlyjs())
