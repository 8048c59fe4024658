import re
import threading
from contextlib import contextmanager

import pytest
import waitress

from edgeids_trainer.console import access, create_app
from edgeids_trainer.store import imports
from edgeids_trainer.store.database import Store


class Console:
    """A console on a real server, and a browser's tab on it."""

    def __init__(self, folder, page):
        self.token = access.token(folder)
        self.page = page
        self._server = waitress.create_server(create_app(folder), host="127.0.0.1", port=0)
        self.url = f"http://127.0.0.1:{self._server.effective_port}"
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()

    def sign_in(self, path="/"):
        self.page.goto(self.url + path)
        self.page.get_by_label("Token").fill(self.token)
        self.click("Sign in")
        return self

    def open(self, path):
        self.page.goto(self.url + path)
        return self.page

    def click(self, name, within=None):
        with self.page.expect_navigation():
            (within or self.page).get_by_role("button", name=re.compile(f"^{re.escape(name)}")).first.click()

    def press(self, key):
        with self.page.expect_navigation():
            self.page.keyboard.press(key)

    def refresh(self):
        """As the page's timer does, without the wait."""
        self.page.evaluate("refresh()")

    def row(self, key):
        return self.page.locator(f'[data-row="{key}"]')

    def tick(self, *keys):
        for key in keys:
            self.row(key).get_by_label("Select").check()

    @property
    def rows(self):
        return self.page.eval_on_selector_all("#list [data-row]", "rows => rows.map(row => row.dataset.row)")

    @property
    def ticked(self):
        return self.page.eval_on_selector_all("#list td :checked", "boxes => boxes.map(box => box.value)")

    @property
    def message(self):
        return self.page.get_by_role("status").inner_text()

    @property
    def text(self):
        return self.page.locator("body").inner_text()

    def close(self):
        self._server.task_dispatcher.shutdown()
        self._server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(self._server._map))
        self._thread.join(5)


@pytest.fixture
def consoles(page):
    started = []

    def start(folder):
        started.append(Console(folder, page))
        return started[-1]

    yield start
    page.goto("about:blank")
    for console in started:
        console.close()


@pytest.fixture
def store(tmp_path):
    made = Store(tmp_path / "store", create=True)
    made.run("PRAGMA synchronous = OFF")
    imports.start_from(made, "builtin")
    return made


@pytest.fixture
def console(store, consoles):
    return consoles(store.folder).sign_in()


@pytest.fixture
def fleet_console(fleet, consoles):
    return consoles(fleet.store.folder).sign_in()


@pytest.fixture
def answering(fleet):
    """Within it, the fleet's agents answer while the test waits on the browser."""

    @contextmanager
    def in_background():
        done = threading.Event()

        def exchange():
            while not done.wait(0.05):
                fleet.exchange()

        thread = threading.Thread(target=exchange)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    return in_background
