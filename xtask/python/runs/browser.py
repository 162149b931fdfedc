"""Uses each control of `firebox report`'s page in Chromium, and leaves screenshots in WORK.

Usage: browser.py FIREBOX SMALL_FIT CHROMIUM WORK
"""

import subprocess
import sys
from pathlib import Path

from checks import expect
from playwright.sync_api import Browser, Page, sync_playwright

NOTE = "<img src=x onerror=alert(1)>"
SCREENS = {"light": ("light", 1280), "dark": ("dark", 1280), "phone": ("light", 390)}


def write_pages(firebox: str, small_fit: str, work: Path) -> None:
    space = ["rate=log:1e-4..0.3", "batch=2..8", f"note=plain,{NOTE}", "--trials=30", "--jobs=2"]
    for words in (
        ["sweep", "sweep", *space, "--", small_fit, "epochs=8"],
        ["report", "sweep", "--html", "30.html"],
        ["report", "sweep/trial-001", "--html", "1.html"],
    ):
        subprocess.run([firebox, *words], cwd=work, check=True, capture_output=True)


def open_page(browser: Browser, path: Path, screen: str, faults: list[str]) -> Page:
    scheme, width = SCREENS[screen]
    page = browser.new_page(
        color_scheme=scheme, viewport={"width": width, "height": 1400}, offline=True
    )
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: faults.extend({request.url} - {path.as_uri()}))
    page.goto(path.as_uri())
    expect("the page's width", page.evaluate("document.documentElement.scrollWidth"), width)
    page.screenshot(path=path.with_name(f"{path.stem}-{screen}.png"))
    return page


def use_controls(page: Page, work: Path) -> None:
    chart = page.locator("figure").first
    curves = chart.locator("svg:visible .line:not(.off)")
    expect("the curves of the loss", curves.count(), 60)

    for is_falling in (False, True):
        page.get_by_role("button", name="rate").click()
        column = page.locator("th[aria-sort]").evaluate("heading => heading.cellIndex + 1")
        rates = [float(text) for text in page.locator(f"td:nth-child({column})").all_inner_texts()]
        expect("the sorted rates", rates, sorted(rates, reverse=is_falling))

    page.get_by_role("searchbox").fill("TRIAL-01 finished")
    expect(
        "what the filter leaves",
        (page.locator("tbody tr:visible").count(), curves.count()),
        (10, 20),
    )
    page.get_by_label("show trial-010").uncheck()
    expect(
        "the count", (page.locator("#count").inner_text(), curves.count()), ("9 of 30 shown", 18)
    )
    page.get_by_label("show all").uncheck()
    page.get_by_label("show trial-011").check()
    chart.hover()
    values = page.locator("#values div").all_inner_texts()
    expect(
        f"whether {values} are one run's", ["trial-011" in value for value in values], [True] * 2
    )
    page.get_by_role("searchbox").fill("")
    page.get_by_label("show all").check()
    page.locator("tbody tr").first.hover()
    expect("the curves that stand out", chart.locator("svg:visible .line:not(.dimmed)").count(), 2)

    page.get_by_text("that all runs share").click()
    expect("the shared epochs", page.locator("dt:text-is('epochs') + dd").inner_text(), "8")
    page.get_by_label("Log scale").check()
    expect("the scale", chart.locator("svg:visible").get_attribute("data-y").endswith("true]"))
    page.locator("#metric").select_option(index=1)
    scatter = page.locator(".scatters:visible svg").first
    expect("the chosen metric", scatter.get_attribute("aria-label"), "min val/error against batch")
    expect("the dots", scatter.locator("circle").count(), 30)
    expect("whether the note is text", page.get_by_role("cell", name=NOTE).count() > 0)
    chart.hover()
    page.screenshot(path=work / "30-controls.png")
    page.locator(".scatters:visible").screenshot(path=work / "30-scatters.png")


def main(firebox: str, small_fit: str, chromium: str, work: Path) -> None:
    write_pages(firebox, small_fit, work)
    faults: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for screen in SCREENS:
            open_page(browser, work / "1.html", screen, faults)
            page = open_page(browser, work / "30.html", screen, faults)
            if screen == "light":
                use_controls(page, work)
    expect("errors and requests", faults, [])
    print(f"ok: the report in Chromium; its screenshots are in {work}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
