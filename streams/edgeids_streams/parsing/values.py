"""What the text of one cell means. A ValueError's message ends a sentence that starts with the cell."""

import math
import re
import socket
from datetime import datetime
from typing import Any

from edgeids_streams.records.exported import ACK, FIN, NO_FLAGS, PSH, RST, SYN
from edgeids_streams.records.flows import State

EMPTY = frozenset({"", "-", "(empty)", "nan", "na", "n/a", "#n/a", "null", "none", "?"})

MAX_EPOCH_SECONDS = 1e11  # A larger time is in a smaller unit.
NOT_IP = 256
OTHER_PROTOCOL = 255


def text(cell: Any) -> str:
    """A cell from a delimited line or from JSON, without its quotes and padding."""
    if type(cell) is str:
        return cell.strip()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip().strip('"').strip()
    return "" if cell is None or cell != cell else str(cell).strip()


def name(heading: str) -> str:
    """A column's name in lower case, with underscores for its punctuation."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def bare_name(heading: str) -> str:
    """A column's name as letters and digits alone, so that `SrcAddr` and `src_addr` are one."""
    return name(heading).replace("_", "")


def number(cell: str, decimal: str = ".") -> float:
    if cell.lower() in EMPTY:
        return math.nan
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}((?![{decimal}])[.,'\s]\d{{3}})+([{decimal}]\d+)?", cell):
        cell = re.sub(rf"[^\d{decimal}-]", "", cell)
    try:
        return float(cell.replace(decimal, "."))
    except ValueError:
        raise ValueError("is not a number") from None


_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{1,4})[ T,]+(.*)")
_NAMED_MONTH = re.compile(r"(?:(\d\d?)[ -]([a-z]{3})[a-z]*|([a-z]{3})[a-z]* (\d\d?),?)[ -](\d{4})", re.I)
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_CLOCK = re.compile(r"(\d\d?)(:\d\d:\d\d(?:[.,]\d+)?)\s*([AP]M)?\s*(?:UTC|GMT)?(Z|[+-][\d:]+)?", re.I)


def timestamp(cell: str, decimal: str = ".") -> float:
    """An epoch time as it stands, or a date and time in epoch seconds. One with no zone is local."""
    if (named := _NAMED_MONTH.match(cell)) and (month := (named[2] or named[3]).lower()) in MONTHS:
        cell = f"{named[5]}-{MONTHS.index(month) + 1}-{named[1] or named[4]}{cell[named.end() :]}"
    date = _NUMERIC_DATE.fullmatch(cell)
    if not date:
        if re.fullmatch(r"\d[.,]?\d{0,8}e\+?\d+", cell, re.I):
            raise ValueError("is a time that a spreadsheet rounded; export the original")
        try:
            return number(cell, decimal)
        except ValueError:
            raise ValueError("is not a time; write epoch seconds or 2024-01-31T12:00:00Z") from None
    clock = _CLOCK.fullmatch(date[5])
    if not clock:
        raise ValueError("has no time of day to the second; write 2024-01-31T12:00:00Z")
    year, month, day = _date(date[1], date[2], int(date[3]), date[4])
    hour = int(clock[1]) % 12 + 12 * (clock[3].upper() == "PM") if clock[3] else int(clock[1])
    zone = clock[4] or ("Z" if cell.upper().endswith(("UTC", "GMT")) else "")
    try:
        return datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{hour:02}{clock[2]}{zone.upper()}").timestamp()
    except (ValueError, OverflowError):
        raise ValueError("is no real date and time") from None


def _date(first: str, mark: str, middle: int, last: str) -> tuple[int, int, int]:
    if len(first) == 4:
        return int(first), middle, int(last)
    if len(last) == 4 and (mark == "." or int(first) > 12 or int(first) == middle):
        return int(last), middle, int(first)
    if len(last) == 4 and middle > 12:
        return int(last), int(first), middle
    raise ValueError("could be more than one date; write it as 2024-01-31")


def port(cell: str, decimal: str = ".") -> float:
    """A port as a number, in Argus's hexadecimal, or by its service's name."""
    try:
        return float(int(cell, 16)) if cell.lower().startswith("0x") else number(cell, decimal)
    except ValueError:
        try:
            return socket.getservbyname(cell.lower())
        except (OSError, ValueError):
            raise ValueError("is not a port") from None


_PROTOCOLS = {
    **{"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ah": 51, "sctp": 132},
    **dict.fromkeys(["ipv6-icmp", "icmp6", "icmpv6"], 58),
    **dict.fromkeys(["rtp", "rtcp", "udt"], 17),  # Argus names these in place of UDP.
    **dict.fromkeys(["arp", "rarp", "llc", "man", "lldp", "eapol", "ipx/spx", "loop", "decnet"], NOT_IP),
}


def protocol(cell: str) -> int:
    cell = cell.lower().removesuffix(".0")
    if cell.isdecimal():
        return min(int(cell), NOT_IP)  # Argus writes an unknown EtherType as its number.
    if re.fullmatch(r"[a-z][\w/+ -]*", cell):
        return _PROTOCOLS.get(cell, OTHER_PROTOCOL)
    raise ValueError("is not a protocol")


_STATES = {
    **{state.name: state for state in State},
    **dict.fromkeys(["S0", "SH", "RSTOS0"], State.UNANSWERED),
    **dict.fromkeys(["SF", "S2", "S3"], State.CLOSED),
    **dict.fromkeys(["RSTO", "RSTR"], State.RESET),
    **dict.fromkeys(["OTH", "SHR", "RSTRH"], State.PARTIAL),
    "REJ": State.REFUSED,
    "S1": State.OPEN,
}
ZEEK_STATES = tuple(name for name in _STATES if name not in State.__members__)
NO_STATE = len(State)


def state(cell: str) -> int:
    """One of Zeek's connection states, or of ours."""
    if cell.lower() in EMPTY:
        return NO_STATE
    if cell.upper() not in _STATES:
        raise ValueError("is not a connection state")
    return _STATES[cell.upper()]


_FLAG_BITS = {"F": FIN, "S": SYN, "R": RST, "P": PSH, "A": ACK}
_FLAG_BITS |= {"FIN": FIN, "SYN": SYN, "RST": RST, "PSH": PSH, "ACK": ACK}


def flags(cell: str) -> int:
    """TCP flags as a number, as letters (`...A..S.`) or as a list of names."""
    cell = cell.upper()
    if cell.startswith("0X") or cell.isdecimal():
        return hex_flags(cell) if cell.startswith("0X") else int(cell) & 0xFF
    if cell.lower() in EMPTY:
        return NO_FLAGS
    words = re.findall("FIN|SYN|RST|PSH|ACK|URG|ECE|CWR", cell) or cell
    return sum(_FLAG_BITS.get(word, 0) for word in set(words))


def hex_flags(cell: str) -> int:
    try:
        return int(cell, 16) & 0xFF if cell else NO_FLAGS
    except ValueError:
        raise ValueError("is not a set of TCP flags") from None
