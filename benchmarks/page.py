"""How smoothly the live page draws, in headless Chromium with no GPU, beside the demo that feeds it."""

import shutil

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.tables import header, row
from tests.services import CHROMIUM_OPTIONS, Command, until

_FRAME_TIMES = """new Promise((done) => {
  const times = [];
  const tick = (now) => (times.push(now) && now - times[0] < 20000 ? requestAnimationFrame(tick) : done(times));
  requestAnimationFrame(tick);
})"""


def main(folder):
    header("The live page, for 20 s", "Screen frames a second", "Longest 1% of frames (ms)")
    for grid in ("ieee39", "ieee118"):
        demo = Command("demo", "--grid", grid, "--events", 999, "--snr", 40, "--port", 0, "--json")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS)
            page = browser.new_page(viewport={"width": 1600, "height": 900})
            page.goto(demo.url)
            until(lambda demo=demo: demo.of("label"))
            steps_ms = np.diff(page.evaluate(_FRAME_TIMES))
        demo.stop()
        row(f"`{grid}`", f"{1000 / steps_ms.mean():.0f}", f"{np.percentile(steps_ms, 99):.0f}")
