"""The web console and its JSON API, served by the trainer."""

import threading
from pathlib import Path

import flask
import waitress

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.listening import host_and_port
from edgeids_streams.runtime.problems import log
from edgeids_trainer.console import access, api, pages
from edgeids_trainer.store.database import Store

DEFAULT_ADDRESS = "127.0.0.1:8470"
MAX_REQUEST = 1 << 16


def create_app(folder: Path) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    access.guard(app, access.token(folder))
    own = threading.local()

    @app.before_request
    def open_store() -> None:
        flask.g.store = own.store = getattr(own, "store", None) or Store(folder)

    app.register_blueprint(pages.blueprint)
    app.register_blueprint(api.blueprint)
    return app


def serve(address: str, folder: Path) -> None:
    if address == "off":
        return
    host, port = host_and_port(address, "--console")
    try:
        server = waitress.create_server(
            create_app(folder), host=host, port=port, ident="edgeids", max_request_body_size=MAX_REQUEST
        )
    except (OSError, ValueError) as error:
        if address != DEFAULT_ADDRESS:
            raise UserError(f"cannot serve the console on {address}: {error}") from None
        log.warning("no console: %s is taken; choose another with --console", address)
        return
    threading.Thread(target=server.run, daemon=True).start()
    log.info("the console is at http://%s/ and its token is in %s", address, folder / access.TOKEN)
