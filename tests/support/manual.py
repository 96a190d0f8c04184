"""The files that the manual shows, so that a test can hold them against a server which knows the truth."""

import re

from support.commands import ROOT


def blocks_of(page):
    """By the name that follows a block's language."""
    text = (ROOT / "docs" / f"{page}.md").read_text()
    return dict(re.findall(r"^```\w+ (\S+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
