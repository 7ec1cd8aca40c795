import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from runs.open import open_run
from runs.save import save_model
from tests.blob_run import blob_run
from tests.made_objects import with_objects

PATIENCE_SECONDS = 120
NO_WEBGL_WARNING = "[role=alert] { display: none }"
QUIET_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def blobs(tmp_path, ring_cameras):
    return blob_run(tmp_path / "run", ring_cameras)


@pytest.fixture
def nested_blobs(blobs):
    """The left and the right blob are both teapots. The left one and the blob below make up a table."""
    objects = [("teapot", [0], 0.9), ("teapot", [1], 0.8), ("books", [2], 0.9), ("plate", [3], 0.9)]
    model = with_objects(blobs.model, torch.arange(600) // 150, [*objects, ("table", [0, 2], 0.5)], things=[1, 3])
    save_model(blobs.folder, 2, model, None, blobs.teacher)
    return open_run(blobs.folder, torch.device("cpu"))


@pytest.fixture
def start(tmp_path):
    """Starts a module in tmp_path, and gives its process and the address that it prints."""
    processes = []

    def start_command(*arguments):
        command = [sys.executable, "-m", *arguments, "device=cpu"]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
        process = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)
        processes.append(process)
        return process, next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))

    yield start_command
    for process in processes:
        process.kill()
        process.communicate()


class Tab:
    """The viewer's page, as a user sees it."""

    def __init__(self, browser, url):
        self.page = browser.new_page(viewport={"width": 900, "height": 760})
        self.page.set_default_timeout(1000 * PATIENCE_SECONDS)
        self.dialogs = []
        self.page.on("dialog", lambda dialog: (self.dialogs.append(dialog.type), dialog.accept()))
        self.page.on("load", lambda page: page.add_style_tag(content=NO_WEBGL_WARNING))
        self.page.goto(url)

    def picture(self):
        """RGB, left of the controls and above the words."""
        shot = self.page.screenshot(clip={"x": 0, "y": 0, "width": 560, "height": 620})
        return cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_COLOR)[..., ::-1].astype(int)

    def find(self, color):
        """The rows and columns that show about this colour."""
        return np.nonzero((np.abs(self.picture() - 255 * np.array(color)) < 35).all(axis=2))

    def wait_until(self, is_so):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_so():
            assert time.monotonic() < deadline, f"the page says: {self.page.get_by_role('status').all_inner_texts()}"
            self.page.wait_for_timeout(100)

    def shows(self, color):
        self.wait_until(lambda: len(self.find(color)[0]) > 2000)

    def lacks(self, color):
        self.wait_until(lambda: len(self.find(color)[0]) < 200)

    def says(self, text):
        self.page.get_by_text(text).wait_for()

    def press(self, label):
        self.page.get_by_role("button", name=label, exact=True).click()

    def middle(self, color):
        """x and y."""
        rows, columns = self.find(color)
        return np.array([columns.mean(), rows.mean()])

    def click(self, place, key=None):
        if key:
            self.page.keyboard.down(key)
        self.page.mouse.click(*place)
        if key:
            self.page.keyboard.up(key)

    def drag(self, start, end, before_release=lambda: None):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        before_release()
        self.page.mouse.up()

    def download(self, label):
        with self.page.expect_download() as download:
            self.press(label)
        return download.value.suggested_filename, Path(download.value.path())

    def choose(self, menu, entry):
        self.page.get_by_role("combobox", name=menu).click()
        self.page.get_by_role("option", name=entry).click()
        self._let_messages_go()

    def ask(self, phrase):
        box = self.page.get_by_role("textbox").first
        self._let_messages_go()
        box.fill(phrase)
        self._let_messages_go()
        box.press("Enter")
        self._let_messages_go()

    def _let_messages_go(self):
        """Of its messages within 50 ms, viser sends only the first and the last."""
        for _ in range(2):
            self.page.evaluate("new Promise((done) => setTimeout(done, 60))")


@pytest.fixture(scope="module")  # while Playwright runs, no other test can start an event loop
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader", *QUIET_FLAGS])


@pytest.fixture
def open_tab(browser):
    yield lambda url: Tab(browser, url)
    for context in browser.contexts:
        context.close()
