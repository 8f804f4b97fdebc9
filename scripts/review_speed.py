"""How fast is the review page? python scripts/review_speed.py RUN IMAGES WORK

It predicts the images, builds their page, and times that in Chromium from a cold start.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

STEPS = 100
# Each of these resolves to milliseconds, once another case has been painted.
PAINTED = """(before) => new Promise((done) => {
  const look = () => (document.body?.dataset.shown ?? before) === before
    ? requestAnimationFrame(look) : setTimeout(() => done(performance.now()));
  look();
})"""
AFTER_A_KEY = f"""async (jump) => {{
  const before = document.body.dataset.shown;
  const start = performance.now();
  if (jump) document.querySelectorAll("#cases a")[jump].click();
  else dispatchEvent(new KeyboardEvent("keydown", {{ key: "a" }}));
  return (await ({PAINTED})(before)) - start;
}}"""


def seconds_of(*arguments: object) -> float:
    """Run a command of denseuq, and return how long it took."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "denseuq", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def megabytes_in(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def time_the_page(file: Path) -> None:
    """Print the time to the first case, to the next after a decision, and to one that was not loaded ahead."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768}, offline=True)
        page.goto(file.resolve().as_uri(), wait_until="commit")
        print(f"first case: {page.evaluate(PAINTED, ''):.0f} ms")
        count = page.locator("#cases a").count()
        steps = min(STEPS, count // 2 - 1)
        far = np.random.default_rng(0).choice(np.arange(steps + 2, count), steps, replace=False).tolist()
        for title, jumps in ("next case", [0] * steps), ("any case", far):
            times = []
            for jump in jumps:
                page.wait_for_timeout(200)  # nobody decides faster
                times.append(page.evaluate(AFTER_A_KEY, jump))
            print(f"{title} of {count}: median {np.median(times):.0f} ms, slowest of {steps} {max(times):.0f} ms")


if __name__ == "__main__":
    run, images, work = map(Path, sys.argv[1:])
    predicting = seconds_of("predict", run, images, "--out", work / "maps", "--no-panels")
    print(f"predict: {predicting:.1f} s, {megabytes_in(work / 'maps'):.0f} MB")
    building = seconds_of("review", work / "maps", "--images", images, "--out", work / "page")
    print(f"review: {building:.1f} s, {megabytes_in(work / 'page'):.0f} MB")
    time_the_page(work / "page/review.html")
