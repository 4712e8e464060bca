"""What the manual points at exists: pages, headings, files and tests."""

import re

import pytest

from tests.manual.pages import PAGES, ROOT, Page


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_links_lead_to_files_and_headings(page):
    for link in page.links:
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = (page.path.parent / name).resolve() if name else page.path
            assert target.exists(), link
            assert not anchor or anchor in Page(target).anchors, link


def test_the_readme_lists_every_page():
    linked = {link.partition("#")[0] for link in PAGES["README.md"].links}
    assert PAGES.keys() - linked == {"README.md"}


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_the_files_and_tests_that_a_page_names_exist(page):
    pattern = r"((?:tuner|tests|kernels|search_spaces|benchmarks|mobile)/[a-z0-9_/.]+)(?:::(\w+))?"
    for named in filter(None, (re.fullmatch(pattern, span) for span in page.spans)):
        path, test = ROOT / named[1], named[2]
        assert path.exists(), named[0]
        assert not test or f"\ndef {test}(" in path.read_text("utf-8"), named[0]
