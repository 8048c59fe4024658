"""The addresses that servers listen on."""

from edgeids_streams.runtime.errors import UserError

MAX_PORT = 65535


def host_and_port(text: str, option: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > MAX_PORT:
        raise UserError(f"{option} is written HOST:PORT, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)
