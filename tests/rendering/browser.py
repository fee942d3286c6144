"""Pages in headless Chromium, which must make no request and log no error."""

from contextlib import contextmanager

import pytest

from tests.documents import program


@contextmanager
def chromium():
    """Yield a function that opens a file at a width, and returns the page."""
    path, faults = program("chromium", "chromium-browser", "google-chrome"), []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path)

        def open_page(file, width=1400, **options):
            def note_request(request):
                if not request.url.startswith(("data:", "blob:", file.as_uri())):
                    faults.append(request.url)

            size = {"width": width, "height": 900}
            page = browser.new_page(offline=True, viewport=size, **options)
            page.set_default_timeout(60_000)
            page.on("request", note_request)
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda fault: faults.append(fault))
            page.goto(file.as_uri())
            return page

        yield open_page
    assert faults == []


def column(page, table, heading):
    """The texts of a table's column, in the rows that are shown."""
    number = page.locator(f"{table} thead th").all_text_contents().index(heading) + 1
    return page.locator(f"{table} tbody tr:visible > :nth-child({number})").all_text_contents()
