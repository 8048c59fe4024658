"""Fills the flow columns from the cells of any format in the table, and checks each value."""

import time
from functools import cache

import numpy as np

from edgeids_streams.assembly.stitching import IDLE_TCP
from edgeids_streams.formats.catalog import Format
from edgeids_streams.parsing import values
from edgeids_streams.parsing.cells import Cells, Codebook
from edgeids_streams.records import addresses
from edgeids_streams.records.exported import MAX_COUNT, Records, implied_state
from edgeids_streams.records.flows import ICMP, ICMPV6, SOME_ATTACK, UNLABELLED

MAX_DURATION = 366 * 86400
MAX_STAMPED = 86400  # An exporter that stamps its records writes them out at least daily.

_NO_ADDRESS = b"\xff" * 16
_ADDRESSES = Codebook(addresses.pack, addresses.ADDRESS, _NO_ADDRESS)
_PROTOCOLS = Codebook(values.protocol, np.int16, -1)
_STATES = Codebook(values.state, np.int8, -1)
_LABELS = Codebook(values.flow_label, np.int8, -2)
_ICMP_PORTS = Codebook(values.icmp_port, np.int32, -1)
_TRUTHS = Codebook(lambda cell: cell.lower() in ("true", "1"), np.int8, -1)
_flag_book = cache(lambda parse: Codebook(parse, np.int16, -2))
_event_book = cache(lambda event: Codebook(lambda cell: cell.lower() == event.lower(), np.int8, -1))


class FlowColumns:
    """One chunk's way from cells to records. `bound` names the field that holds each column."""

    def __init__(self, cells: Cells, form: Format, bound: dict[str, str]) -> None:
        self._cells, self._form, self._bound = cells, form, bound

    def records(self) -> Records:
        cells, bound = self._cells, self._bound
        if self._form.event:
            self._keep(cells.coded(bound["event"], _event_book(self._form.event)) == 1)
        proto = cells.coded(bound["proto"], _PROTOCOLS)
        proto = proto[self._keep(proto != values.NOT_IP)].astype(np.uint8)
        start, duration = self._times()
        src, dst = self._address("src"), self._address("dst")
        if (proto == ICMP).any():  # Zeek calls both versions "icmp".
            proto[(proto == ICMP) & ~addresses.is_v4(src)] = ICMPV6
        sport, dport = self._port("sport"), self._port("dport")
        flags, dst_flags = (
            self._coded(column, _flag_book(parse), values.NO_FLAGS)
            for column, parse in zip(("flags", "dst_flags"), self._form.flag_readers, strict=True)
        )
        records = Records(
            *(start, duration, src, dst, sport, dport, proto, *self._volumes()),
            state=self._coded("state", _STATES, values.NO_STATE).view(np.uint8),
            continued=self._coded("continued", _TRUTHS, 0) == 1,
            label=self._labels(),
            flags=flags,
            dst_flags=dst_flags,
        )
        self._place_icmp_types(records)
        if "nat_dst" in bound:
            records.translate(cells.coded(bound["nat_dst"], _ADDRESSES), self._port("nat_dport"))
        unknown = records.state == values.NO_STATE
        if not self._form.interim and unknown.any():
            records.state = np.where(unknown, implied_state(records), records.state)
        return records[cells.sound()]

    def _keep(self, rows: np.ndarray) -> np.ndarray | slice:
        if rows.all():
            return slice(None)
        self._cells.keep(rows)
        return rows

    def _coded(self, column: str, book: Codebook, default: int) -> np.ndarray:
        if column in self._bound:
            return self._cells.coded(self._bound[column], book)
        return np.full(len(self._cells), default, book.dtype)

    def _number(self, column: str, highest: float = MAX_COUNT, needed: bool = False) -> np.ndarray:
        """A column from 0 to `highest`, with 0 for an empty cell unless it is needed."""
        if column not in self._bound:
            return np.zeros(len(self._cells))
        field = self._bound[column]
        found = self._cells.numbers(field, values.port if column.endswith("port") else values.number)
        dotted = column == "dport" and self._form.icmp == "dotted"
        if column != "duration" and not dotted:
            self._cells.refuse(field, found > np.floor(found), "is not a whole number")
        sound = (found >= 0) & (found <= highest)
        if sound.all():
            return found
        self._cells.refuse(field, ~sound if needed else ~sound & ~np.isnan(found), "is out of range")
        return np.where(sound, found, 0)

    def _port(self, column: str) -> np.ndarray:
        return self._number(column, 65535).astype(np.uint16)

    def _time(self, column: str) -> np.ndarray:
        found = self._cells.times(self._bound[column])
        if self._form.time_unit:
            return np.where(found > 0, found * self._form.time_unit, found)
        for _ in range(3):  # Milliseconds, microseconds, nanoseconds.
            if (found > 1e11).any():
                found = np.where(found > 1e11, found / 1000, found)
        return found

    def _times(self) -> tuple[np.ndarray, np.ndarray]:
        start = self._time("start") if "start" in self._bound else np.full(len(self._cells), np.nan)
        if not self._form.timed:
            start = np.where(np.isnan(start), time.time(), start)
        sound = (start > -86400) & (start < values.LATEST)  # A clock that starts in 1970 has a zone too.
        if not sound.all():
            self._cells.refuse(self._bound["start"], ~sound, "is out of range")
            start = np.where(sound, start, 0)
        if "duration" in self._bound or "end" not in self._bound:
            unit = self._form.duration_unit
            return start, self._number("duration", MAX_DURATION / unit) * unit
        duration = np.round(np.fmax(self._time("end") - start, 0).clip(max=MAX_DURATION + 1), 6)
        if self._bound["end"].lower() == self._form.stamped:
            gaps = np.maximum(self._number("src_packets") - 1, 0)
            duration[duration > np.minimum(gaps * IDLE_TCP, MAX_STAMPED)] = 0
        self._cells.refuse(self._bound["end"], duration > MAX_DURATION, "is out of range")
        return start, duration

    def _address(self, column: str) -> np.ndarray:
        found = self._cells.coded(self._bound[column], _ADDRESSES)
        absent = found[:, 0] == np.uint64(2**64 - 1)
        if column + "6" in self._bound and absent.any():
            found = np.where(absent[:, None], self._cells.coded(self._bound[column + "6"], _ADDRESSES), found)
            absent = found[:, 0] == np.uint64(2**64 - 1)
        self._cells.refuse(self._bound[column], absent, "is not an IP address")
        return found

    def _volumes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Packets and then IP bytes, from the source and to it."""
        bound = self._bound
        sent_bytes = self._number("src_bytes", needed=True)
        if "dst_bytes" in bound or "bytes" not in bound:
            received_bytes = self._number("dst_bytes")
        else:
            received_bytes = np.maximum(self._number("bytes") - sent_bytes, 0)
        if "src_packets" not in bound:  # Only a total: half each way, as far as the bytes allow.
            total = self._number("packets", needed=True)
            received = np.clip(total // 2, np.ceil(received_bytes / 1514), np.ceil(received_bytes / 60))
            received = np.minimum(received, np.maximum(total - (sent_bytes > 0), 0))
            sent = total - received
        elif "dst_packets" in bound or "packets" not in bound:
            sent, received = self._number("src_packets", needed=True), self._number("dst_packets")
        else:
            sent = self._number("src_packets", needed=True)
            received = np.maximum(self._number("packets") - sent, 0)
        if link := self._form.link_bytes:
            sent_bytes = np.maximum(sent_bytes - link * sent, 0)
            received_bytes = np.maximum(received_bytes - link * received, 0)
        if "sampling" in bound:
            volumes = np.array([sent, received, sent_bytes, received_bytes]) * np.maximum(self._number("sampling"), 1)
            sent, received, sent_bytes, received_bytes = np.minimum(volumes, MAX_COUNT)
        return sent, received, sent_bytes, received_bytes

    def _labels(self) -> np.ndarray:
        label = self._coded("label", _LABELS, UNLABELLED)
        if "detail" not in self._bound:
            return label
        detail = self._coded("detail", _LABELS, UNLABELLED)
        return np.where((label == SOME_ATTACK) & (detail > 0), detail, label)

    def _place_icmp_types(self, records: Records) -> None:
        icmp = records.is_icmp
        if not icmp.any():
            return
        if self._form.icmp == "dotted" and "dport" in self._bound:
            dotted = self._cells.coded(self._bound["dport"], _ICMP_PORTS)
            records.dport = np.where(icmp & (dotted > 0), dotted, records.dport).astype(np.uint16)
        if self._form.one_way:
            records.unfold_icmp_ports()
        elif self._form.icmp == "source":  # The code is above the type.
            records.dport[icmp] = records.sport[icmp] >> 8
            records.sport[icmp] &= 0xFF
        if "icmp_type" in self._bound:
            kind, code = self._number("icmp_type", 255), self._number("icmp_code", 255)
            given = icmp & (kind > 0)
            records.sport[given], records.dport[given] = kind[given], code[given]
