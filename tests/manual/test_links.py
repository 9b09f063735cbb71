"""Every reference to a page or a heading leads somewhere."""

import re

import pytest

from tests.support.manual import FENCED, PAGES
from tests.support.tools import ROOT

PACKAGES = ("platform_app", "etcd_fargate", "eks_karpenter", "contiv_etcd", "etcd_agent")


def prose(page):
    return FENCED.sub("", page.read_text())


def exists(folder, target):
    name, _, anchor = target.partition("#")
    path = folder / name
    if not (anchor and path.exists()):
        return path.exists()
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda p: p.name
)
def test_a_pages_links_lead_to_files_and_headings_that_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    targets = [page.name + link if link.startswith("#") else link for link in links]
    assert [target for target in targets if not exists(page.parent, target)] == []


def test_the_pages_that_the_source_cites_exist():
    source = "".join(path.read_text() for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    cited = set(re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", source))
    assert "docs/runbook.md" in cited
    assert {target for target in cited if not exists(ROOT, target)} == set()


def test_the_readme_links_to_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme.read_text()] == []
