"""Usage: pages.py MODEL_NAME FILE...   Exits 1, with a line for each fault that Chromium shows in a file."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# WCAG's least contrast for text, and for graphics.
TEXT_CONTRAST = 4.5
LINE_CONTRAST = 3.0

MEASURE = r"""() => {
  document.querySelectorAll("details").forEach(details => details.open = true);
  const all = selector => [...document.querySelectorAll(selector)];
  const colours = (selector, property) => [...new Set(all(selector).map(it => getComputedStyle(it)[property]))];
  const isCut = text => {
    const [inner, outer] = [text, text.ownerSVGElement].map(it => it.getBoundingClientRect());
    return inner.left < outer.left - 1 || inner.right > outer.right + 1;
  };
  return {
    ran: window.ran !== undefined || all("script, img").length > 0,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    headings: all("h2").map(heading => heading.textContent).join(),
    legends: all("figcaption").map(caption => caption.textContent).join(),
    charts: all("svg").filter(svg => svg.getBoundingClientRect().width > 250).length,
    cutLabels: all("svg text").filter(isCut).map(text => text.textContent),
    paper: getComputedStyle(document.body).backgroundColor,
    text: [...colours("h1, p, td, th, dt, dd", "color"), ...colours("svg text", "fill")],
    lines: colours('svg [stroke-width="2"]', "stroke"),
  };
}"""


def luminance(colour: str) -> float:
    """Of a computed "rgb(r, g, b)", as WCAG defines it."""
    channels = [int(part) / 255 for part in colour.removeprefix("rgb(").removesuffix(")").split(",")]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def contrast(one: str, other: str) -> float:
    darker, lighter = sorted([luminance(one), luminance(other)])
    return (lighter + 0.05) / (darker + 0.05)


def faults(browser: Browser, file: Path, name: str, dark: bool, width: int) -> list[str]:
    # The page's own security policy is switched off, since it would hide a mistake in the escaping.
    page = browser.new_page(
        viewport={"width": width, "height": 800}, color_scheme="dark" if dark else "light", bypass_csp=True
    )
    requests: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri(), timeout=120_000)
    seen = page.evaluate(MEASURE)
    page.close()
    holds = {
        f"it fetches {requests[1:]}": requests == [file.as_uri()],
        "the name became markup": not seen["ran"],
        f"the name is not in {seen['headings']}": name in seen["headings"],
        f"it is {seen['overflow']} px too wide": seen["overflow"] <= 0,
        f"it has {seen['charts']} charts": seen["charts"] >= 10,
        "a legend is missing": all(key in seen["legends"] for key in ["proven range", "objective, 0.4 s", "waiting"]),
        f"labels are cut off: {seen['cutLabels']}": not seen["cutLabels"],
        f"its background is {seen['paper']}": (luminance(seen["paper"]) < 0.5) == dark,
        f"text is faint: {seen['text']}": min(contrast(it, seen["paper"]) for it in seen["text"]) >= TEXT_CONTRAST,
        f"lines are faint: {seen['lines']}": min(contrast(it, seen["paper"]) for it in seen["lines"]) >= LINE_CONTRAST,
    }
    return [f"{file.name}, dark={dark}, {width} px: {fault}" for fault, is_fine in holds.items() if not is_fine]


def main() -> None:
    name, *files = sys.argv[1:]
    found: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for file in files:
            for dark, width in [(False, 1280), (True, 340)]:
                found += faults(browser, Path(file).resolve(), name, dark, width)
    if found:
        sys.exit("\n".join(found))


main()
