import inspect
import re

import pytest

from scripts import settings_reference
from tests.agent.detectors.test_interface import GopherDetector
from tests.services.processes import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_reference.page(), "run `make docs`"


def test_the_example_of_a_detector_is_the_tested_one():
    assert inspect.getsource(GopherDetector) in (ROOT / "docs/extending.md").read_text()
