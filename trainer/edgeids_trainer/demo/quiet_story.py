"""The demo's quiet attack: a camera that calls home and leaks a file, beside a thermostat whose flows are the same."""

import base64

import numpy as np

from edgeids_streams.records.addresses import column, pack
from edgeids_streams.records.flows import DTYPES, TCP, UNLABELLED, Flows, State
from edgeids_streams.records.names import Lookup, Names, ServerName

THERMOSTAT = "192.168.7.22"
CAMERA = "192.168.7.37"
RESOLVER = "192.168.7.1"
VENDOR = "198.51.100.20"
CONTROLLER = "203.0.113.99"
VENDOR_NAME = "api.example.com"
TUNNEL_DOMAIN = "t.example.net"
SECONDS = 600

_POLLS = 16
_POLL_SECONDS = 20
_FIRST_POLL = 200  # Seconds into the act.
_LEAK_QUESTIONS = 40
_LABEL_BYTES = 35
_HTTPS_PORT = 443
_TXT = 16


def act(start: float) -> list[Flows | Names]:
    """Three batches, in order: both devices find their vendor, both poll, and the camera sends a file in questions."""
    rng = np.random.default_rng(1)
    return [_vendor_names(start), _polls(start + _FIRST_POLL, rng), _leak(start + SECONDS - _LEAK_QUESTIONS, rng)]


def _vendor_names(time: float) -> Names:
    names = Names()
    for client in map(pack, (THERMOSTAT, CAMERA)):
        names.lookups.append(
            Lookup(time=time, client=client, resolver=pack(RESOLVER), name=VENDOR_NAME, answers=(pack(VENDOR),))
        )
        names.server_names.append(
            ServerName(time=time, client=client, server=pack(VENDOR), port=_HTTPS_PORT, name=VENDOR_NAME)
        )
    return names


def _polls(start: float, rng: np.random.Generator) -> Flows:
    times = start + (_POLL_SECONDS * rng.uniform(0.8, 1, _POLLS)).cumsum()
    values = {
        "start": times.repeat(2),
        "duration": 0.3,
        "src": column([THERMOSTAT, CAMERA] * _POLLS),
        "dst": column([VENDOR, CONTROLLER] * _POLLS),
        "sport": rng.integers(32768, 61000, 2 * _POLLS),
        "dport": _HTTPS_PORT,
        "proto": TCP,
        "src_packets": 9,
        "dst_packets": 8,
        "src_bytes": 1300,
        "dst_bytes": 2100,
        "state": State.CLOSED,
        "label": UNLABELLED,
    }
    columns = {name: np.empty(2 * _POLLS, dtype) for name, dtype in DTYPES.items()}
    for name, filled in columns.items():
        filled[:] = values.get(name, 0)
    return Flows(**columns)


def _leak(start: float, rng: np.random.Generator) -> Names:
    def label() -> str:
        return base64.b32encode(rng.bytes(_LABEL_BYTES)).decode().lower()

    return Names(
        [
            Lookup(
                time=start + number,
                client=pack(CAMERA),
                resolver=pack(RESOLVER),
                name=f"{label()}.{label()}.{TUNNEL_DOMAIN}",
                query_type=_TXT,
                response_code=0,
            )
            for number in range(_LEAK_QUESTIONS)
        ]
    )
