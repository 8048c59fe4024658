"""Closed by default: a token, session cookies, and protection against other sites."""

import hmac
import secrets
import socket
from pathlib import Path

import flask
from flask import g, request
from flask.typing import ResponseReturnValue

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.storage import write_atomically
from edgeids_trainer.console.inputs import local_path, referring_page
from edgeids_trainer.store import sessions

TOKEN = "console-token"
MIN_TOKEN_LENGTH = 16
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
OPEN_ENDPOINTS = ("sign_in", "static", "views.static")


def token(folder: Path) -> str:
    path = folder / TOKEN
    if not path.exists():
        write_atomically(path, secrets.token_urlsafe(32).encode() + b"\n", 0o600)
    if len(found := path.read_text().strip()) < MIN_TOKEN_LENGTH:
        raise UserError(f"the token in {path} is too short; remove the file to have a new one made")
    return found


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def guard(app: flask.Flask, folder: Path) -> None:
    """A script shows the token with each request. A browser shows it once, and gets a session."""
    wanted = token(folder)

    def digest(purpose: str, text: str) -> str:
        """Keyed with the token, so that a new token ends every session."""
        return hmac.digest(wanted.encode(), f"{purpose} {text}".encode(errors="replace"), "sha256").hex()

    # A browser shares cookies among all ports of a host, so each console has a name of its own for its cookie.
    cookie_name = "edgeids-" + digest("cookie", f"{socket.gethostname()} {folder.resolve()}")[:12]

    @app.before_request
    def check() -> ResponseReturnValue | None:
        cookie = request.cookies.get(cookie_name, "")
        is_signed_in = sessions.is_open(g.store, digest("session", cookie))
        g.session = digest("session", cookie) if is_signed_in else ""
        g.csrf = digest("csrf", cookie) if is_signed_in else ""
        if request.endpoint in OPEN_ENDPOINTS or _same(request.headers.get("Authorization", ""), f"Bearer {wanted}"):
            return None
        if not is_signed_in:
            return _ask_for_token()
        if request.method not in ("GET", "HEAD") and not _same(request.form.get("csrf", ""), g.csrf):
            flask.abort(403, "That request did not come from this session's own page. Reload the page and try again.")
        return None

    @app.after_request
    def harden(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> ResponseReturnValue:
        onward = flask.redirect(local_path(request.args.get("next", "/")))
        if request.method != "POST":
            return onward if g.session else flask.render_template("sign_in.html")
        if not _same(request.form.get("token", "").strip(), wanted):
            return flask.render_template("sign_in.html", wrong=True), 401
        cookie = secrets.token_urlsafe(32)
        sessions.end(g.store, g.session)
        sessions.begin(g.store, digest("session", cookie))
        onward.set_cookie(cookie_name, cookie, httponly=True, samesite="Strict")
        return onward

    @app.post("/sign-out")
    def sign_out() -> ResponseReturnValue:
        sessions.end(g.store, g.session)
        response = flask.redirect(flask.url_for("sign_in"))
        response.delete_cookie(cookie_name)
        return response


def _ask_for_token() -> ResponseReturnValue:
    if request.path.startswith("/api/"):
        return {"error": "send the console's token as Authorization: Bearer TOKEN"}, 401, {"WWW-Authenticate": "Bearer"}
    page = local_path(request.url) if request.method == "GET" else referring_page()
    return flask.redirect(flask.url_for("sign_in", next=None if page == "/" else page))
