"""The code on the C library's page."""

import re

from support.children import ROOT


def blocks(language):
    page = (ROOT / "docs" / "c-library.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
