"""A WSGI server that sleeps until a request comes. prometheus-client's own wakes twice a second."""

import socket
import threading
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import WSGIApplication

_WAKE_SECONDS = 3600  # It wakes only to see whether it has been shut down, which it never is.


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        self.address_family, _, _, _, address = found[0]
        super().__init__((str(address[0]), port), _SilentHandler)


class _SilentHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def serve_in_background(host: str, port: int, application: WSGIApplication) -> None:
    """Raises OSError if it cannot listen there."""
    server = _Server(host, port)
    server.set_app(application)
    threading.Thread(target=server.serve_forever, args=[_WAKE_SECONDS], daemon=True).start()
