"""Reads the information elements of many records of one template, as columns."""

import numpy as np

from edgeids_streams.netflow import iana
from edgeids_streams.netflow.templates import Template
from edgeids_streams.records import addresses
from edgeids_streams.records.exported import MAX_COUNT

START = 0
END = 1
_NTP_EPOCH = 2208988800  # Seconds from 1900 to 1970.


class Elements:
    """Where a method takes several elements, it reads the first that the template has."""

    def __init__(self, template: Template, body: bytes) -> None:
        self.count = len(body) // template.size
        self._bytes = np.frombuffer(body, np.uint8, self.count * template.size).reshape(self.count, template.size)
        self._places: dict[int, slice] = {}
        at = 0
        for element, size in template.fields:
            self._places.setdefault(element, slice(at, at + size))
            at += size

    def has(self, *elements: int) -> bool:
        return any(element in self._places for element in elements)

    def _field(self, elements: tuple[int, ...], sizes: range | tuple[int, ...]) -> np.ndarray | None:
        fields = (self._bytes[:, self._places[element]] for element in elements if element in self._places)
        return next((field for field in fields if field.shape[1] in sizes), None)

    def optional(self, *elements: int) -> np.ndarray | None:
        """An unsigned number, in any of its reduced sizes."""
        field = self._field(elements, range(1, 9))
        if field is None:
            return None
        if field.shape[1] not in (1, 2, 4, 8):
            field = np.pad(field, ((0, 0), (8 - field.shape[1], 0)))
        return field.view(f">u{field.shape[1]}")[:, 0].astype(np.float64)

    def number(self, *elements: int, highest: float = MAX_COUNT, default: int = 0) -> np.ndarray:
        found = self.optional(*elements)
        return np.full(self.count, float(default)) if found is None else np.minimum(found, highest)

    def port(self, *elements: int) -> np.ndarray:
        return self.number(*elements, highest=0xFFFF).astype(np.uint16)

    def address(self, v4_element: int, v6_element: int) -> np.ndarray | None:
        v4 = self._field((v4_element,), (4,))
        v6 = self._field((v6_element,), (16,))
        if v4 is None or v6 is None:
            field = v6 if v4 is None else v4
            return None if field is None else addresses.from_octets(field)
        is_v6 = v6.any(axis=1, keepdims=True) & ~v4.any(axis=1, keepdims=True)
        return np.where(is_v6, addresses.from_octets(v6), addresses.from_octets(v4))

    def sampler(self) -> np.ndarray:
        return self.number(iana.SAMPLER_ID, iana.SELECTOR_ID)

    def sampling_rate(self) -> np.ndarray | None:
        if self.has(iana.SAMPLING_PACKET_INTERVAL) and self.has(iana.SAMPLING_PACKET_SPACE):
            taken = self.number(iana.SAMPLING_PACKET_INTERVAL)
            return (taken + self.number(iana.SAMPLING_PACKET_SPACE)) / np.maximum(taken, 1)
        if self.has(iana.SAMPLING_SIZE) and self.has(iana.SAMPLING_POPULATION):
            return self.number(iana.SAMPLING_POPULATION) / np.maximum(self.number(iana.SAMPLING_SIZE), 1)
        return self.optional(iana.SAMPLING_INTERVAL, iana.SAMPLER_RANDOM_INTERVAL, iana.SAMPLING_PACKET_INTERVAL)

    def time(self, side: int, exported: np.ndarray, uptime: np.ndarray) -> np.ndarray | None:
        """The START or END in epoch seconds, from whichever element holds it. An unknown `uptime` is negative."""
        if (milliseconds := self.optional(iana.START_MILLISECONDS + side)) is not None:
            return milliseconds / 1000
        if (ntp := self.optional(*(element + side for element in iana.START_NTP))) is not None:
            return ntp / 2**32 - _NTP_EPOCH
        if (seconds := self.optional(iana.START_SECONDS + side)) is not None:
            return seconds
        if (before := self.optional(iana.START_DELTA_MICROSECONDS + side)) is not None:
            return exported - before / 1e6
        if (stamp := self.optional(iana.END_UPTIME if side == END else iana.START_UPTIME)) is None:
            return None
        if (booted := self.optional(iana.BOOT_MILLISECONDS)) is not None:
            uptime = exported * 1000 - booted
        # With no uptime to go by, a record is taken to have ended as it was exported.
        uptime = np.where(uptime < 0, self.number(iana.END_UPTIME, iana.START_UPTIME), uptime)
        # Signed, so that it is right across the counter's wrap, and for a stamp a little ahead.
        return exported - ((uptime - stamp + 2**31) % 2**32 - 2**31) / 1000
