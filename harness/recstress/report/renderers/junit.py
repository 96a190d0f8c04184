"""A document's gates as JUnit XML. An inconclusive gate is an error, so that no CI shows it as passed."""

from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from recstress.report.document import Case, Document
from recstress.report.text import plain
from recstress.verdict import Verdict

_TAGS = {Verdict.FAIL: "failure", Verdict.INCONCLUSIVE: "error", None: "skipped"}
_COUNTED = {"failures": Verdict.FAIL, "errors": Verdict.INCONCLUSIVE, "skipped": None}


def _counts(cases: list[Case]) -> dict[str, str]:
    verdicts = [case.verdict for case in cases]
    return {"tests": str(len(cases))} | {name: str(verdicts.count(verdict)) for name, verdict in _COUNTED.items()}


def junit(document: Document) -> str:
    root = Element("testsuites", _counts(document.cases), name=plain(document.title))
    for name, group in groupby(document.cases, key=lambda case: case.suite):
        cases = list(group)
        suite = SubElement(root, "testsuite", _counts(cases), name=plain(name))
        for case in cases:
            element = SubElement(suite, "testcase", classname=plain(name), name=plain(case.name))
            if case.verdict in _TAGS:
                SubElement(element, _TAGS[case.verdict], message=plain(case.message)).text = plain(case.message)
            else:
                SubElement(element, "system-out").text = plain(case.message)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
