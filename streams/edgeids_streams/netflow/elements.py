"""The information elements of NetFlow and IPFIX, by their IANA numbers, as record columns."""

import struct
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from edgeids_streams.records import addresses
from edgeids_streams.records.exported import LATEST_TIME, MAX_COUNT, MAX_DURATION, NO_FLAGS, Records
from edgeids_streams.records.flows import UNLABELLED

VARIABLE = 65535
BOOTED = 160
_REVERSE_ENTERPRISE = 29305  # RFC 5103: the same element, for the other direction.
_REVERSE = 1 << 16
_NTP_EPOCH = 2208988800


def enterprise(number: int, element: int) -> int:
    """The number under which an enterprise's element is known here; 0 for one that is passed over."""
    return _REVERSE + element if number == _REVERSE_ENTERPRISE else 0


class Template(msgspec.Struct, frozen=True, dict=True):
    fields: tuple[tuple[int, int], ...]  # Each one's element and size.
    options: bool = False

    @cached_property
    def size(self) -> int:
        return sum(size for _, size in self.fields)

    @cached_property
    def _without_variable(self) -> "Template | None":
        kept = tuple(field for field in self.fields if field[1] != VARIABLE)
        return Template(kept or ((0, 1),), self.options) if len(kept) < len(self.fields) else None

    def fixed(self, body: bytes) -> tuple["Template", bytes]:
        """Whole records of one size: without padding, and without the fields whose length varies."""
        plain = self._without_variable
        if plain is None:
            return self, body[: len(body) - len(body) % self.size]
        shortest = sum(1 if size == VARIABLE else size for _, size in self.fields)
        at, kept = 0, bytearray()
        while at + shortest <= len(body):
            for _, size in self.fields:
                if size != VARIABLE:
                    kept += body[at : at + size]
                elif body[at] < 255:
                    size = 1 + body[at]
                else:
                    size = 3 + struct.unpack_from("!H", body, at + 1)[0]
                at += size
        if at > len(body):
            raise ValueError("a record runs past the end of its set")
        return plain, bytes(kept)


class Clock(NamedTuple):
    """What a datagram's header says. `uptime` is in milliseconds, or negative if unknown."""

    domain: str
    exported: float
    uptime: int
    sampling: int


class DataSet(NamedTuple):
    body: bytes
    clock: Clock


class Elements:
    """Records of one template, read an element at a time."""

    def __init__(self, template: Template, body: bytes) -> None:
        self.count = len(body) // max(template.size, 1)
        self._bytes = np.frombuffer(body, np.uint8, self.count * template.size).reshape(self.count, template.size)
        self._places: dict[int, slice] = {}
        at = 0
        for element, size in template.fields:
            self._places.setdefault(element, slice(at, at + size))
            at += size

    def _field(self, choices: tuple[int, ...], sizes: range | tuple[int, ...]) -> np.ndarray | None:
        fields = (self._bytes[:, self._places[element]] for element in choices if element in self._places)
        return next((field for field in fields if field.shape[1] in sizes), None)

    def number(self, *choices: int) -> np.ndarray | None:
        """The first of these elements that the template has, in any of its reduced sizes."""
        field = self._field(choices, range(1, 9))
        if field is None:
            return None
        size = field.shape[1]
        if size not in (1, 2, 4, 8):
            field, size = np.pad(field, ((0, 0), (8 - size, 0))), 8
        return field.view(f">u{size}")[:, 0].astype(np.float64)

    def count_of(self, *choices: int, highest: float = MAX_COUNT, default: int = 0) -> np.ndarray:
        found = self.number(*choices)
        return np.full(self.count, float(default)) if found is None else np.minimum(found, highest)

    def address(self, v4: int, v6: int) -> np.ndarray | None:
        short, long = self._field((v4,), (4,)), self._field((v6,), (16,))
        if short is None or long is None:
            field = long if short is None else short
            return None if field is None else addresses.from_octets(field)
        return np.where(short.any(axis=1, keepdims=True), addresses.from_octets(short), addresses.from_octets(long))

    def sampler(self) -> np.ndarray:
        return self.count_of(48, 302)

    def sampling_rate(self) -> np.ndarray | None:
        interval, space = self.number(305), self.number(306)
        if interval is not None and space is not None:
            return (interval + space) / np.maximum(interval, 1)
        size, population = self.number(309), self.number(310)
        if size is not None and population is not None:
            return population / np.maximum(size, 1)
        return self.number(34, 50, 305)

    def time(self, side: int, exported: np.ndarray, uptime: np.ndarray) -> np.ndarray | None:
        """The start (side 0) or the end (side 1), from whichever element holds it."""
        if (milliseconds := self.number(152 + side)) is not None:
            return milliseconds / 1000
        if (ntp := self.number(154 + side, 156 + side)) is not None:
            return ntp / 2**32 - _NTP_EPOCH
        if (seconds := self.number(150 + side)) is not None:
            return seconds
        if (before := self.number(158 + side)) is not None:
            return exported - before / 1e6
        if (stamp := self.number(22 - side)) is None:
            return None
        if (booted := self.number(BOOTED)) is not None:
            uptime = exported * 1000 - booted
        # With no uptime to go by, a record is taken to have ended as it was exported.
        uptime = np.where(uptime < 0, self.count_of(21, 22), uptime)
        # Signed, so that it is right across the counter's wrap, and for a stamp a little ahead.
        return exported - ((uptime - stamp + 2**31) % 2**32 - 2**31) / 1000


def records(
    template: Template, sets: list[DataSet], numbers: list[int], rates: dict[int, float]
) -> tuple[Records, np.ndarray] | None:
    """The records in sets of one template, with the number of each one's set. None if they are no flows."""
    found = Elements(template, b"".join(one.body for one in sets))
    src, dst = found.address(8, 27), found.address(12, 28)
    if src is None or dst is None or not found.count:
        return None
    counts = [len(one.body) // template.size for one in sets]
    exported, uptime, sampling = np.array([one.clock[1:] for one in sets], float).T.repeat(counts, axis=1)
    start, end = found.time(0, exported, uptime), found.time(1, exported, uptime)
    if start is None:
        start = exported if end is None else end
    duration = found.count_of(161) / 1000 if end is None else end - start
    start = np.where((start >= 0) & (start < LATEST_TIME), start, exported)

    if (own := found.sampling_rate()) is not None:
        sampling = own
    elif rates:
        samplers, which = np.unique(found.sampler(), return_inverse=True)
        usual = rates.get(0, next(iter(rates.values())) if len(rates) == 1 else 1)
        sampling = np.array([rates.get(int(sampler), usual) for sampler in samplers])[which]
    scale = np.maximum(sampling, 1)

    def volume(*choices: int) -> np.ndarray:
        return np.minimum(np.rint(found.count_of(*choices) * scale), MAX_COUNT)

    def flags(element: int) -> np.ndarray:
        value = found.count_of(element, highest=65535, default=NO_FLAGS).astype(np.int32)
        return np.where(value < 0, value, value & 0xFF).astype(np.int16)

    def port(*choices: int) -> np.ndarray:
        return found.count_of(*choices, highest=65535).astype(np.uint16)

    result = Records(
        *(
            start,
            np.round(duration.clip(0, MAX_DURATION), 6),
            src,
            dst,
            port(7, 180, 182),
            port(11, 181, 183),
        ),
        proto=found.count_of(4, highest=255).astype(np.uint8),
        src_packets=volume(2, 298, 86, 24),
        dst_packets=volume(_REVERSE + 2, 299, _REVERSE + 86),
        src_bytes=volume(1, 231, 85, 23),
        dst_bytes=volume(_REVERSE + 1, 232, _REVERSE + 85),
        state=np.zeros(found.count, np.uint8),
        continued=np.zeros(found.count, bool),
        label=np.full(found.count, UNLABELLED, np.int8),
        flags=np.maximum(flags(6), 0),
        dst_flags=flags(_REVERSE + 6),
    )
    # Firewalls that report events count bytes alone, or nothing.
    result.src_packets = np.maximum(result.src_packets, (result.src_bytes > 0) | (result.dst_bytes == 0))
    result.dst_packets = np.maximum(result.dst_packets, result.dst_bytes > 0)
    if (icmp := result.is_icmp).any():
        folded = np.maximum(port(32), port(139)) | np.maximum(port(176), port(178)) << 8
        folded |= np.maximum(port(177), port(179))
        result.sport[icmp & (folded > 0)], result.dport = (
            0,
            np.where(icmp & (folded > 0), folded, result.dport),
        )
        result.unfold_icmp_ports()
    if (inside := found.address(226, 282)) is not None:
        result.translate(inside, port(228))
    return result, np.repeat(numbers, counts)


def in_order(parts: list[Records], positions: list[np.ndarray]) -> Records:
    joined = Records.join(parts)
    return joined[np.concatenate(positions).argsort(kind="stable")] if len(parts) > 1 else joined
