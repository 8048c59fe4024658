"""The web console and its JSON API, served by the trainer."""

import sqlite3
import threading
from pathlib import Path

import flask
import waitress
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.listening import host_and_port
from edgeids_streams.runtime.problems import log
from edgeids_trainer.console import access, api, messages, pages
from edgeids_trainer.store.database import Store

DEFAULT_ADDRESS = "127.0.0.1:8470"
MAX_REQUEST = 1 << 20
THREADS = 8  # A preview holds one while it waits for its agent.


def create_app(folder: Path) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST, MAX_FORM_MEMORY_SIZE=MAX_REQUEST)
    own = threading.local()

    @app.before_request
    def open_store() -> None:
        flask.g.store = own.store = getattr(own, "store", None) or Store(folder)

    access.guard(app, folder)
    pages.add_to(app)
    app.register_blueprint(api.blueprint)
    for kind in (UserError, OverflowError, HTTPException, sqlite3.OperationalError):
        app.register_error_handler(kind, _explain)
    return app


def _explain(error: Exception) -> ResponseReturnValue:
    text, status = str(error), 400
    if isinstance(error, HTTPException):
        text, status = str(error.description), error.code or 500
    elif isinstance(error, sqlite3.OperationalError):
        text, status = f"the trainer cannot use its store: {error}", 503
    if flask.request.path.startswith("/api/"):
        return {"error": text}, status
    if flask.request.method == "POST" and isinstance(error, UserError):
        return messages.go_back(text, failed=True)
    return flask.render_template("error.html", text=text), status


def serve(address: str, folder: Path) -> None:
    if address == "off":
        return
    host, port = host_and_port(address, "--console")
    try:
        server = waitress.create_server(
            create_app(folder),
            host=host,
            port=port,
            ident="edgeids",
            threads=THREADS,
            max_request_body_size=MAX_REQUEST,
        )
    except (OSError, ValueError) as error:
        if address != DEFAULT_ADDRESS:
            raise UserError(f"cannot serve the console on {address}: {error}") from None
        log.warning("no console: %s is taken; choose another with --console", address)
        return
    threading.Thread(target=server.run, daemon=True).start()
    log.info("the console is at http://%s/ and its token is in %s", address, folder / access.TOKEN)
