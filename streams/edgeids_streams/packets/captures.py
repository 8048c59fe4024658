"""Flows from packets, through NFStream: capture files and live interfaces."""

import contextlib
import io
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.parsing.values import ACK, FIN, RST, SYN
from edgeids_streams.records import addresses
from edgeids_streams.records.exported import Records
from edgeids_streams.records.flows import UNLABELLED, Flows
from edgeids_streams.runtime.errors import UserError, missing_extra
from edgeids_streams.runtime.problems import Problems

IDLE_TIMEOUT = 15
ACTIVE_TIMEOUT = 60
_IP_BYTES = 1  # NFStream's accounting mode.
_BATCH = 1 << 15


def meter(source: str, **options: Any) -> Iterable[Any]:
    """NFStream's flows from a file or an interface."""
    try:
        from nfstream import NFStreamer
    except ImportError:
        raise missing_extra("capture", "Reading packets") from None
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # On one core it prints a notice among our alerts.
            return NFStreamer(
                source=source,
                accounting_mode=_IP_BYTES,
                statistical_analysis=True,
                n_dissections=0,
                n_meters=1,
                idle_timeout=IDLE_TIMEOUT,
                active_timeout=ACTIVE_TIMEOUT,
                **options,
            )
    except ValueError as error:
        raise UserError(f"cannot capture from {source}: {error}") from None


def to_records(flows: list[Any]) -> Records:
    def column(name: str, dtype: Any = np.float64) -> np.ndarray:
        return np.array([getattr(flow, name) for flow in flows], dtype)

    def flags(side: str) -> np.ndarray:
        bits = {"syn": SYN, "ack": ACK, "fin": FIN, "rst": RST, "psh": 8}
        sent = [(column(f"{side}_{name}_packets") > 0) * bit for name, bit in bits.items()]
        return np.array(sent, np.int16).sum(axis=0, dtype=np.int16)

    records = Records(
        column("bidirectional_first_seen_ms") / 1000,
        column("bidirectional_duration_ms") / 1000,
        addresses.column(flow.src_ip for flow in flows),
        addresses.column(flow.dst_ip for flow in flows),
        column("src_port", np.uint16),
        column("dst_port", np.uint16),
        column("protocol", np.uint8),
        column("src2dst_packets"),
        column("dst2src_packets"),
        column("src2dst_bytes"),
        column("dst2src_bytes"),
        state=np.zeros(len(flows), np.uint8),
        continued=np.zeros(len(flows), bool),
        label=np.full(len(flows), UNLABELLED, np.int8),
        flags=flags("src2dst"),
        dst_flags=flags("dst2src"),
    )
    records.flags[records.is_icmp] = -1  # NFStream gives no ICMP type, so none may be taken for a reply.
    return records[records.end.argsort(kind="stable")]


def read_capture(head: bytes, rest: Iterator[bytes], origin: str, problems: Problems) -> Iterator[Flows]:
    assembly = Assembly()
    with tempfile.NamedTemporaryFile(suffix=".pcap") as copy:  # NFStream reads only named, plain files.
        copy.writelines(chain([head], rest))
        copy.flush()
        try:
            flows = iter(meter(copy.name))
            while batch := list(islice(flows, _BATCH)):
                yield assembly.add(to_records(batch), one_way=False)
        except ValueError as error:
            raise UserError(f"{origin} is a damaged packet capture: {error}") from None
