"""Signing in and out, in Chromium."""

import shutil

from edgeids_trainer.console import access
from edgeids_trainer.store import imports, incidents
from edgeids_trainer.store.database import Store
from tests.trainer.console.incidents import record


def test_a_cookie_kept_from_before_sign_out_does_nothing(console, store):
    record(store, "a")
    page = console.open("/")
    cookies = page.context.cookies()
    secret = page.locator("[name=csrf]").first.input_value()
    console.click("Sign out")
    page.context.add_cookies(cookies)
    export = page.request.get(f"{console.url}/incidents.csv")
    page.request.post(f"{console.url}/act", form={"csrf": secret, "id": "a", "action": "acknowledge"})
    assert "/sign-in" in export.url and "10.0.0.9" not in export.text()
    assert not incidents.find(store, "a")["acknowledged"]


def test_a_link_survives_signing_in_and_leads_to_no_other_site(consoles, store):
    record(store, "a")
    console = consoles(store.folder)
    page = console.open("/incidents/a")
    page.get_by_label("Token").fill("a wrong token")
    console.click("Sign in")
    page.get_by_label("Token").fill(console.token)
    console.click("Sign in")
    assert page.url == f"{console.url}/incidents/a"
    for target in ("//localhost:1/x", "/%09/localhost:1", "/\\localhost:1", "http://localhost:1/", "http://["):
        answer = page.request.get(f"{console.url}/sign-in?next={target}", max_redirects=0)
        assert answer.headers["location"].startswith("/") and answer.headers["location"][1:2] not in ("/", "\\", "\t")


def test_a_link_from_another_site_finds_the_session(console, store):
    record(store, "a")
    page = console.page
    page.goto(f"data:text/html,<a href='{console.url}/incidents/a'>a notification</a>")
    page.get_by_role("link").click()
    page.get_by_role("heading", name="scan by").wait_for()


def test_two_consoles_on_one_host_keep_their_own_sessions(console, consoles, store, tmp_path):
    other_store = Store(tmp_path / "other", create=True)
    imports.start_from(other_store, "builtin")
    shutil.copy(store.folder / access.TOKEN, other_store.folder)
    other = consoles(other_store.folder).sign_in()
    assert console.open("/").url == f"{console.url}/"
    console.click("Sign out")
    assert other.open("/").url == f"{other.url}/"


def test_a_session_outlasts_a_restart_but_not_a_new_token(console, consoles, store):
    assert "sign-in" not in consoles(store.folder).open("/fleet").url
    (store.folder / access.TOKEN).unlink()
    assert "sign-in" in consoles(store.folder).open("/fleet").url
