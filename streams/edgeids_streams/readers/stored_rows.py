"""Flows and names as the rows of one array, which is how the sorter takes them."""

import hashlib
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np

from edgeids_streams.records.flows import Flows
from edgeids_streams.records.hash_table import mix
from edgeids_streams.records.names import AddressClaim, ArpMessage, Lookup, Names, ServerName

_WORD_BYTES = 8
_HALF = np.uint64(32)
_HOST_BITS = np.uint64(48)
_NAME_TYPES = (Lookup, ServerName, AddressClaim, ArpMessage)  # In the order of the fields of Names.


class FlowRows:
    """For batches like `example`. They are ordered by their ends, as exporters write them, or else `by_start`."""

    def __init__(self, example: Flows, by_start: bool) -> None:
        self._type = type(example)
        self._by_start = by_start
        widest_first = sorted(vars(example).items(), key=lambda column: -column[1].itemsize)
        fields = [(name, values.dtype, values.shape[1:]) for name, values in widest_first]
        self._fields = np.dtype(fields, align=True)
        self._opaque = np.dtype(f"V{self._fields.itemsize}")  # Copied several times faster than field by field.

    def pack(self, flows: Flows) -> np.ndarray:
        rows = np.zeros(len(flows), self._fields)
        for name, values in vars(flows).items():
            if values.ndim == 1:
                rows[name] = values
            else:
                rows[name].T[0], rows[name].T[1] = values.T
        return rows.view(self._opaque)

    def unpack(self, rows: np.ndarray) -> Flows:
        fields = rows.view(self._fields)
        return self._type(**{name: _contiguous(fields[name]) for name in self._fields.names or ()})

    def times(self, rows: np.ndarray) -> np.ndarray:
        fields = rows.view(self._fields)
        return fields["start"].copy() if self._by_start else fields["start"] + fields["duration"]

    def tie_keys(self, rows: np.ndarray) -> Sequence[np.ndarray]:
        """A sweep that the clock is too coarse for keeps the order of its targets, and a long flow of its reports."""
        fields = rows.view(self._fields)
        words = rows.view(np.uint64).reshape(len(rows), -1)
        weights = mix(np.uint64(1), np.arange(words.shape[1], dtype=np.uint64)) | np.uint64(1)
        hashes = mix(np.uint64(0), (words ^ words >> _HALF) @ weights)
        host = fields["dst"][:, 1].byteswap() << _HOST_BITS
        identity = host | hashes >> np.uint64(64) - _HOST_BITS
        return (identity, fields["duration"]) if self._by_start else (identity,)

    def encode(self, rows: np.ndarray) -> memoryview:
        return rows.view(np.uint8).data

    def decode(self, blocks: list[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(blocks), self._opaque)


def _contiguous(column: np.ndarray) -> np.ndarray:
    return column.copy() if column.ndim == 1 else column.view("V16").copy().view(column.dtype)


class NameRows:
    def __init__(self) -> None:
        self._decoder = msgspec.msgpack.Decoder(Names)

    def pack(self, names: Names) -> np.ndarray:
        return np.fromiter(chain(*vars(names).values()), object, len(names))

    def unpack(self, rows: np.ndarray) -> Names:
        lists: dict[type, list] = {record_type: [] for record_type in _NAME_TYPES}
        for record in rows.tolist():
            lists[type(record)].append(record)
        return Names(*lists.values())

    def times(self, rows: np.ndarray) -> np.ndarray:
        return np.fromiter(map(attrgetter("time"), rows), np.float64, len(rows))

    def tie_keys(self, rows: np.ndarray) -> Sequence[np.ndarray]:
        digests = (hashlib.blake2s(msgspec.msgpack.encode(record), digest_size=_WORD_BYTES).digest() for record in rows)
        return (np.frombuffer(b"".join(digests), "<u8"),)

    def encode(self, rows: np.ndarray) -> bytes:
        return msgspec.msgpack.encode(self.unpack(rows))

    def decode(self, blocks: list[bytes]) -> np.ndarray:
        return np.concatenate([self.pack(self._decoder.decode(block)) for block in blocks])
