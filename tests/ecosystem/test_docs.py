"""The manual's Python runs, its links lead somewhere, and it names the whole interface."""

import inspect
import re

import pytest
from support import cuda_arrays
from support.children import ROOT, python

import cachegemm

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return page.name


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if PYTHON_BLOCK.search(p.read_text())], ids=name)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path, require):
    code = "".join(PYTHON_BLOCK.findall(page.read_text()))
    if ".cuda(" in code or '"cuda"' in code:
        if not cuda_arrays.has_device():
            pytest.skip("needs a CUDA device")
    elif "opencl" in code or "to_device" in code:
        require(cachegemm.devices(), "an OpenCL platform")
    python(code, cwd=tmp_path)


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / (file or page.name)
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
    return anchor in (re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "bench/README.md"], ids=name
)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(([^):]+)\)", page.read_text("utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_interface_page_names_every_function_and_argument():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "interface.md").read_text()))
    assert {*cachegemm.__all__, *inspect.signature(cachegemm.gemm).parameters} <= words
