"""Fixtures for the tests that drive Chromium."""

import shutil

import pytest

_PATIENCE_MS = 30_000


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    path = next(found, None) or pytest.fail("These tests need `chromium` on the PATH.")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def open_page(browser):
    """Each page is a browser of its own. An uncaught error or a breach of the policy fails."""
    contexts, problems = [], []

    def note(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            problems.append(message.text)

    def open_page(**options):
        contexts.append(browser.new_context(**options))
        contexts[-1].set_default_timeout(_PATIENCE_MS)
        contexts[-1].on("weberror", lambda error: problems.append(error.error.stack))
        contexts[-1].on("console", note)
        return contexts[-1].new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
