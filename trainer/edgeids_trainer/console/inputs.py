"""What pages and the API read from a request."""

import math
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

import flask
from flask import g, request

from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import devices, incident_search

MAX_NUMBER = 10**9
_MAX_DIGITS = 12
_KEPT_IN_A_URL = "/%:@=&+,;!$'()*?"


def text(name: str) -> str:
    return request.values.get(name, "").strip()


def number(name: str, default: int, highest: int = MAX_NUMBER) -> int:
    digits = text(name) or str(default)
    if not digits.isdecimal() or len(digits) > _MAX_DIGITS or int(digits) > highest:
        raise UserError(f"{name} is a whole number from 0 to {highest}")
    return int(digits)


def local_path(url: str) -> str:
    """The URL's path and query, which a browser cannot take for another site's."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "/"
    path = "/" + parts.path.lstrip("/\\") + (f"?{parts.query}" if parts.query else "")
    return quote(path, safe=_KEPT_IN_A_URL)


def referring_page() -> str:
    return local_path(request.referrer or "/")


def incident_filter(default_state: str = "all") -> incident_search.Filter:
    return incident_search.Filter(
        gateway=text("gateway"),
        class_name=text("class"),
        host=text("host"),
        state=text("state") or default_state,
        hours=number("hours", 0, 10**6),
    )


def device_filter() -> devices.Filter:
    return devices.Filter(search=text("search"), gateway=text("gateway"), state=text("state"))


def named_device(gateway: str, device_id: str) -> devices.Device:
    return devices.find(g.store, gateway, device_id) or flask.abort(404, f"{gateway} has no device {device_id}")


@dataclass(frozen=True)
class Page:
    number: int
    size: int
    total: int

    @classmethod
    def asked_for(cls, total: int, size: int) -> "Page":
        """A page past the end, as when its rows have all been dealt with, is the last one."""
        return cls(max(min(number("page", 1), math.ceil(total / size)), 1), size, total)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.offset + self.size, self.total)
