"""The server's name in the first bytes that a TLS or HTTP client sends."""

import functools
import re
import struct

TLS_HANDSHAKE = b"\x16\x03"
CLIENT_HELLO = 1
HTTP_METHODS = (b"GET ", b"POST", b"PUT ", b"HEAD", b"OPTI", b"DELE", b"PATC", b"CONN")  # Their first four bytes.
MAX_EXTENSIONS = 64

_MAX_NAME = 254  # With a final dot.
_SESSION_ID_OFFSET = 43
_SERVER_NAME_EXTENSION = 0
_EXTENSION_HEADER = struct.Struct("!HH")  # Its type and its size.
_HTTP_HOST = re.compile(rb"\nhost:[ \t]*([^\s:]+)[\s:]", re.IGNORECASE)
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_HOST_NAME = re.compile(rb"(?![\d.]+$)[\w.-]+")  # An address in place of a name says nothing new.


class Incomplete(Exception):
    """The name may be in the next segment."""


def server_name(stream: bytes) -> str:
    """Empty if the client gave none."""
    name = _tls_name(stream) if stream.startswith(TLS_HANDSHAKE) else _http_host(stream)
    return _host_name(name) if name and len(name) <= _MAX_NAME else ""


@functools.lru_cache(1024)
def _host_name(name: bytes) -> str:
    return name.decode().lower().removesuffix(".") if _HOST_NAME.fullmatch(name) else ""


def _tls_name(hello: bytes) -> bytes | None:
    try:
        record_end = 5 + hello[3] * 256 + hello[4]
        position = _SESSION_ID_OFFSET + 1 + hello[_SESSION_ID_OFFSET]
        position += 2 + hello[position] * 256 + hello[position + 1]  # The cipher suites.
        position += 1 + hello[position]  # The compression methods.
        position += 2  # The size of all extensions.
        for _ in range(MAX_EXTENSIONS):
            if position >= record_end:
                break
            extension, size = _EXTENSION_HEADER.unpack_from(hello, position)
            if extension == _SERVER_NAME_EXTENSION:
                name_end = position + 9 + hello[position + 7] * 256 + hello[position + 8]
                if name_end > len(hello):
                    raise Incomplete
                return hello[position + 9 : name_end]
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
