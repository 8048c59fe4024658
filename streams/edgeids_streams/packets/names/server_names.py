"""The server's name in the first bytes that a TLS or HTTP client sends."""

import re
import struct

TLS_HANDSHAKE = b"\x16\x03"
CLIENT_HELLO = 1
HTTP_METHODS = (b"GET ", b"POST", b"PUT ", b"HEAD", b"OPTI", b"DELE", b"PATC", b"CONN")  # Their first four bytes.
MAX_EXTENSIONS = 64

_SESSION_ID_OFFSET = 43
_SERVER_NAME_EXTENSION = 0
_HTTP_HOST = re.compile(rb"\nhost:[ \t]*([^\s:]+)[\s:]", re.IGNORECASE)
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_HOST_NAME = re.compile(rb"(?![\d.]+$)[\w.-]{1,254}")  # An address in place of a name says nothing new.


class Incomplete(Exception):
    """The name may be in the next segment."""


def server_name(stream: bytes) -> str | None:
    name = _tls_name(stream) if stream.startswith(TLS_HANDSHAKE) else _http_host(stream)
    if name is None or not _HOST_NAME.fullmatch(name):
        return None
    return name.decode().lower().removesuffix(".")


def _tls_name(hello: bytes) -> bytes | None:
    try:
        record_end = 5 + struct.unpack_from("!H", hello, 3)[0]
        position = _SESSION_ID_OFFSET
        position += 1 + hello[position]
        position += 2 + struct.unpack_from("!H", hello, position)[0]  # The cipher suites.
        position += 1 + hello[position]  # The compression methods.
        position += 2  # The size of all extensions.
        for _ in range(MAX_EXTENSIONS):
            if position >= record_end:
                break
            extension, size = struct.unpack_from("!HH", hello, position)
            if extension == _SERVER_NAME_EXTENSION:
                name_size = struct.unpack_from("!H", hello, position + 7)[0]
                return bytes(struct.unpack_from(f"{name_size}s", hello, position + 9)[0])
            position += 4 + size
    except (IndexError, struct.error):
        raise Incomplete from None
    return None


def _http_host(request: bytes) -> bytes | None:
    end = _END_OF_HEADERS.search(request)
    if host := _HTTP_HOST.search(request, 0, end.end() if end else len(request)):
        return host[1]
    if end is None:
        raise Incomplete
    return None
