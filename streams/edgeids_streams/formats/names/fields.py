"""Brings the fields of name logs to the forms that `records.names` promises. All of them are untrusted."""

import contextlib
import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from edgeids_streams.parsing import values
from edgeids_streams.records import addresses
from edgeids_streams.records.exported import EARLIEST_TIME, LATEST_TIME
from edgeids_streams.records.names import AddressClaim

LOCAL_NAME_PORTS = (137, 5353, 5355)  # NetBIOS, mDNS and LLMNR ask the neighbours, and no resolver.
MAX_NAME_LENGTH = 253
MAX_ANSWERS = 32

_QUERY_TYPES = {"A": 1, "NS": 2, "CNAME": 5, "SOA": 6, "NULL": 10, "PTR": 12, "MX": 15, "TXT": 16, "KEY": 25}
_QUERY_TYPES |= {"AAAA": 28, "SRV": 33, "NAPTR": 35, "DS": 43, "DNSKEY": 48, "SVCB": 64, "HTTPS": 65, "ANY": 255}
RESPONSE_CODES = {"NOERROR": 0, "FORMERR": 1, "SERVFAIL": 2, "NXDOMAIN": 3, "NOTIMP": 4, "REFUSED": 5}
_UNSPECIFIED = (addresses.pack("0.0.0.0"), addresses.pack("::"))


@lru_cache(4096)
def address(text: str) -> bytes:
    try:
        return addresses.pack(text)
    except ValueError as error:
        raise ValueError(f"{text[:60]!r} {error}") from None


def known_address(text: str | None) -> bytes | None:
    """None for anything but an address, and for the zeros that stand for none."""
    if not text or not (text[-1].isdigit() or ":" in text):
        return None
    try:
        packed = address(text)
    except ValueError:
        return None
    return None if packed in _UNSPECIFIED else packed


def answers(texts: Iterable[str]) -> tuple[bytes, ...]:
    """The addresses among a DNS response's records."""
    return tuple(filter(None, map(known_address, texts)))[:MAX_ANSWERS]


def domain(text: str) -> str:
    return text.strip().rstrip(".").lower()[-MAX_NAME_LENGTH:]


def server_name(text: str | None) -> str:
    """The domain in a TLS hello or an HTTP Host header, without its port. Empty if it is an address."""
    if not text or text.startswith("[") or known_address(text):
        return ""
    name = domain(text.partition(":")[0])
    return "" if known_address(name) else name


@lru_cache(1024)
def mac(text: str) -> str:
    """A host's MAC in its usual spelling. Empty for anything else, such as a multicast address or zeros."""
    digits = re.sub(r"[:.-]", "", text.lower())
    if not re.fullmatch(r"[0-9a-f][02468ace][0-9a-f]{10}", digits) or not int(digits, 16):
        return ""
    return bytes.fromhex(digits).hex(":")


def query_type(text: str) -> int:
    """From a name, a number, or a number as `TYPE65` or `type=65`. 0 if unknown."""
    if text in _QUERY_TYPES:
        return _QUERY_TYPES[text]
    number = re.fullmatch(r"(?:type=?)?(\d{1,5})", text, re.I)
    return int(number[1]) & 0xFFFF if number else _QUERY_TYPES.get(text.upper(), 0)


def whole_number(cell: Any, highest: int = 0xFFFF) -> int:
    number = int(float(cell))
    if not 0 <= number <= highest:
        raise ValueError(f"{number} is out of range")
    return number


def epoch_seconds(cell: Any) -> float:
    """From a number in any unit from seconds to nanoseconds, or from a date and time."""
    try:
        seconds = float(cell)
    except ValueError:
        seconds = _from_date(cell)
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        if seconds <= values.MAX_EPOCH_SECONDS:
            break
        seconds /= 1000
    if not EARLIEST_TIME < seconds < LATEST_TIME:
        raise ValueError(f"the time {str(cell)[:60]!r} is out of range")
    return seconds


def _from_date(text: str) -> float:
    with contextlib.suppress(ValueError):  # Several times faster than the general parser.
        return datetime.fromisoformat(text).timestamp()
    try:
        return values.timestamp(text)
    except ValueError as error:
        raise ValueError(f"{text[:60]!r} {error}") from None


def mac_number(text: str) -> int:
    return int(mac(text).replace(":", "") or "0", 16)


def frame_claims(times: np.ndarray, senders: np.ndarray, macs: np.ndarray) -> list[AddressClaim]:
    """One claim for each different address and MAC in columns of flows. A MAC is a number, or 0 for none."""
    rows = np.flatnonzero(macs)
    pairs = zip(addresses.packed(senders[rows]), macs[rows].tolist(), strict=True)
    first_seen = dict(reversed(list(zip(pairs, times[rows].tolist(), strict=True))))
    claims = []
    for (sender, number), time in first_seen.items():
        if sender not in _UNSPECIFIED and (text := mac(f"{number:012x}")):
            claims.append(AddressClaim(time=time, address=sender, mac=text, origin="frame"))
    return claims
