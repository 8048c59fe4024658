"""Servers on loopback: rsyslog, and stand-ins for a webhook, a chat service and a mail server."""

import json
import socketserver
import ssl
import threading
import time
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.services.processes import Process, free_port, listening, need, until

SYSLOG_FIELDS = "%protocol-version% %pri-text% %timereported:::date-rfc3339% %hostname% %app-name% %msgid% %msg%\\n"


def server_context(folder):
    """TLS with what `certificates` wrote to the folder."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "broker.pem", folder / "broker.key")
    return context


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    time: float

    @property
    def json(self):
        return json.loads(self.body)


class _Serving:
    daemon_threads = True

    def __enter__(self):
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class WebServer(_Serving, ThreadingHTTPServer):
    """Keeps each POST. `answers` holds a status and headers for each of the first ones; the rest get 200."""

    def __init__(self, *answers, tls=None):
        self.requests = []
        self.answers = list(answers)
        super().__init__(("127.0.0.1", 0), _WebHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)


class _WebHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(Request(self.path, dict(self.headers), body, time.monotonic()))
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "2"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class MailServer(_Serving, socketserver.ThreadingTCPServer):
    """Offers STARTTLS, and takes any login."""

    def __init__(self, tls):
        self.messages = []
        self.tls = tls
        super().__init__(("127.0.0.1", 0), _MailHandler)


class _MailHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        while command := self.rfile.readline().upper():
            if command.startswith(b"EHLO"):
                self.wfile.write(b"250-hello\r\n250-STARTTLS\r\n250 AUTH PLAIN\r\n")
            elif command.startswith(b"STARTTLS"):
                self.wfile.write(b"220 go on\r\n")
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
                self.setup()
            elif command.startswith(b"AUTH"):
                self.wfile.write(b"235 ok\r\n")
            else:
                if command.startswith(b"DATA"):
                    self._take_message()
                self.wfile.write(b"250 ok\r\n")

    def _take_message(self):
        self.wfile.write(b"354 go on\r\n")
        text = b"".join(iter(self.rfile.readline, b".\r\n"))
        self.server.messages.append(message_from_bytes(text, policy=policy.default))


class Rsyslog(Process):
    """Writes each message's fields to `received`, in a folder that has `certificates`."""

    def __init__(self, folder):
        need("rsyslogd")
        self.folder = folder
        self.port = free_port()
        self.secure_port = free_port()
        (folder / "rsyslog.conf").write_text(f"""
            global(defaultNetstreamDriverCAFile="{folder}/ca.pem" defaultNetstreamDriverCertFile="{folder}/broker.pem"
                   defaultNetstreamDriverKeyFile="{folder}/broker.key")
            module(load="imudp")
            module(load="imtcp")
            input(type="imudp" address="127.0.0.1" port="{self.port}")
            input(type="imtcp" address="127.0.0.1" port="{self.port}")
            input(type="imtcp" address="127.0.0.1" port="{self.secure_port}"
                  streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="anon")
            template(name="fields" type="string" string="{SYSLOG_FIELDS}")
            action(type="omfile" file="{folder}/received" template="fields")
        """)
        (folder / "received").touch()
        super().__init__(["rsyslogd", "-n", "-i", "NONE", "-f", folder / "rsyslog.conf"], folder / "rsyslog.log")
        until(lambda: listening(self.port) and listening(self.secure_port), explain=lambda: self.log)
