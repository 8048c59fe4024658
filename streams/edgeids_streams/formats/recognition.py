"""Recognises what a text holds from its first lines."""

from edgeids_streams.formats.catalog import FORMATS
from edgeids_streams.formats.delimited_layouts import delimited_layout
from edgeids_streams.formats.json_layouts import json_layout, json_objects
from edgeids_streams.formats.layouts import FlowLayout, Layout, NameLayout, TableLayout
from edgeids_streams.formats.names import dnsmasq
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.parsing.envelopes import Envelope, possible_envelopes
from edgeids_streams.runtime.errors import UserError

SAMPLE_LINES = 200
SAMPLE_BYTES = 1 << 20
FORMAT_NAMES = (*FORMATS, "mapping", "nsl-kdd", "table")


def recognise(chunk: bytes, expected: InputSpec) -> Layout | None:
    """The layout of a text that starts with this chunk, or None if the chunk does not show it."""
    lines = _sample(chunk)
    layout: Layout | None
    if records := json_objects(lines):
        layout = json_layout(records, expected)
    elif b"dnsmasq" in chunk or b"pihole" in chunk:
        layout = _dnsmasq_layout(chunk, expected) or delimited_layout(lines, expected)
    else:
        layout = delimited_layout(lines, expected)
    if expected.kind == "table" and isinstance(layout, FlowLayout):
        raise UserError(f"it holds {layout.form.name} flows, and the model takes table rows")
    if expected.kind == "table" and isinstance(layout, NameLayout):
        raise UserError("it is a log, and the model takes table rows")
    return layout


def find_envelope(chunk: bytes, expected: InputSpec) -> Envelope | None:
    """What a log shipper has put around each record, if the records are in a known format once it is taken off."""
    lines = _sample(chunk)
    if expected.kind == "table" or not any(b"{" in line for line in lines):
        return None
    sample = b"\n".join([*lines, b""])
    # Under --format, any JSON would be taken for that format.
    unforced = InputSpec(kind="flows", mapping=expected.mapping)
    if _is_known_log(sample, unforced):
        return None
    envelopes = possible_envelopes(json_objects(lines))
    return next((envelope for envelope in envelopes if _is_known_log(envelope.unwrap(sample), unforced)), None)


def _is_known_log(sample: bytes, expected: InputSpec) -> bool:
    try:
        layout = recognise(sample, expected)
    except UserError:
        return False
    return layout is not None and not isinstance(layout, TableLayout)


def _sample(chunk: bytes) -> list[bytes]:
    return chunk[:SAMPLE_BYTES].split(b"\n", SAMPLE_LINES)[:SAMPLE_LINES]


def _dnsmasq_layout(chunk: bytes, expected: InputSpec) -> Layout | None:
    if not dnsmasq.PROGRAM.search(chunk):
        return None
    return NameLayout(dnsmasq.DnsmasqNames(expected.near), "it is dnsmasq's log, which holds names and no flows")
