"""Closed by default: a token, session cookies, and protection against other sites."""

import hashlib
import hmac
import secrets
from datetime import timedelta
from pathlib import Path

import flask
from flask import request, session
from flask.typing import ResponseReturnValue

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.storage import write_atomically

TOKEN = "console-token"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def token(folder: Path) -> str:
    path = folder / TOKEN
    if not path.exists():
        write_atomically(path, secrets.token_urlsafe(32).encode() + b"\n", 0o600)
    if len(found := path.read_text().strip()) < 16:
        raise UserError(f"the token in {path} is too short; remove the file to have a new one made")
    return found


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def guard(app: flask.Flask, wanted: str) -> None:
    """A script shows the token with each request. A browser shows it once, and gets a session."""
    app.secret_key = hashlib.sha256(b"session " + wanted.encode()).digest()  # A new token ends every session.
    app.config.update(
        SESSION_COOKIE_NAME="edgeids",
        SESSION_COOKIE_SAMESITE="Strict",
        PERMANENT_SESSION_LIFETIME=timedelta(hours=12),
    )

    @app.before_request
    def check() -> ResponseReturnValue | None:
        if request.endpoint in ("sign_in", "static") or _same(
            request.headers.get("Authorization", ""), f"Bearer {wanted}"
        ):
            return None
        if "csrf" not in session:
            if request.path.startswith("/api/"):
                return (
                    {"error": "send the console's token as Authorization: Bearer TOKEN"},
                    401,
                    {"WWW-Authenticate": "Bearer"},
                )
            return flask.redirect(flask.url_for("sign_in"))
        if request.method not in ("GET", "HEAD") and not _same(request.form.get("csrf", ""), session["csrf"]):
            flask.abort(403, "That request did not come from the console's own page.")
        return None

    @app.after_request
    def harden(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        return response

    @app.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> ResponseReturnValue:
        if _same(request.form.get("token", "").strip(), wanted):
            session.clear()
            session["csrf"] = secrets.token_urlsafe(16)
            return flask.redirect("/")
        tried = request.method == "POST"
        return flask.render_template("sign_in.html", wrong=tried), 401 if tried else 200

    @app.post("/sign-out")
    def sign_out() -> ResponseReturnValue:
        session.clear()
        return flask.redirect(flask.url_for("sign_in"))
