"""The report in headless Chromium."""

import contextlib
import itertools
import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def worked_report(root):
    """The page, after every model, condition and last layer has been chosen. It must neither complain nor fetch."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    address, complaints, requests = (root / "results/report.html").as_uri(), [], set()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(offline=True)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.add(request.url))
        page.goto(address)
        options = (page.locator(f"[name={name}] option").all_inner_texts() for name in ("model", "condition"))
        for model, (number, condition) in itertools.product(next(options), enumerate(next(options), 1)):
            page.select_option("[name=model]", label=model)
            page.select_option("[name=condition]", label=condition)
            page.locator("[name=layer]").press("End")
            last = len(list(page.locator("[data-layer] h3", has_text=re.compile(rf"^{model}, .*, {condition}$")).all()))
            assert page.locator("[data-layer]:visible h3").all_inner_texts() == [f"{model}, layer {last}, {condition}"]
            shown = page.locator("figure[data-model][data-condition]:visible code:first-of-type").all_inner_texts()
            assert len(shown) == 4 and all(f"-{model}-{number}-" in name for name in shown)
        page.locator("[name=layer]").press("Home")
        page.locator("summary").last.click()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
        yield page
    assert (complaints, requests) == ([], {address})
