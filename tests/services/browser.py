"""Chromium, for the tests of pages."""

import shutil

import pytest

from tests.services.processes import need

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 700}
PATIENCE_MS = 90_000  # Other tests may be keeping the machine busy.


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    need("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A script's error, or anything that the page's own policy blocks, fails the test."""
    context = browser.new_context(viewport=DESKTOP)
    context.set_default_timeout(PATIENCE_MS)
    tab = context.new_page()
    complaints = []
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    tab.on("console", lambda message: "Content Security Policy" in message.text and complaints.append(message.text))
    yield tab
    context.close()
    assert complaints == []


_LAYOUT_FAULTS = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const luminance = (colour) => {
    const [red, green, blue] = channels(colour).map((value) => linear(value / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const background = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? background(element.parentElement) : colour;
  };
  const faults = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : [];
  for (const element of document.body.querySelectorAll(":not(svg *, script, option, :disabled)")) {
    const hasText = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    if (!hasText || !element.checkVisibility()) continue;
    const pair = [getComputedStyle(element).color, background(element)].map((colour) => luminance(colour) + 0.05);
    const contrast = Math.max(...pair) / Math.min(...pair);
    if (contrast < 4.5) faults.push(`${element.textContent.trim()} has a contrast of ${contrast}`);
  }
  return faults;
}"""


def layout_faults(page):
    """Text whose contrast is under WCAG's 4.5 to 1, and a page that is wider than its window."""
    return page.evaluate(_LAYOUT_FAULTS)
