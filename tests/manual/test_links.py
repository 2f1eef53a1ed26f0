"""Every link leads somewhere, and every page can be found."""

import re

import pytest
from pages import MANUAL, ROOT, Page, page

PAGES = [*MANUAL, page("CONTRIBUTING.md"), page("crates/aws/README.md"), page("tests/conformance/README.md")]


def resolves(page, link):
    file, _, anchor = link.partition("#")
    target = (page.path.parent / file).resolve() if file else page.path
    return target.exists() and (not anchor or anchor in Page(target).anchors())


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_each_link_resolves(page):
    assert [link for link in page.links() if not resolves(page, link)] == []


def test_the_readme_links_to_each_page():
    readme, *others = MANUAL
    assert {page.name for page in others} - set(readme.links()) == set()


def test_each_page_that_another_file_names_exists():
    files = [path for folder in ("crates", "infra", "tests/demo") for path in (ROOT / folder).rglob("*") if path.is_file()]
    ours = [path for path in files if not {"node_modules", ".terraform"} & set(path.parts)]
    named = {name for path in ours for name in re.findall(r"docs/[\w/-]+\.md", path.read_text(errors="ignore"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
