"""Reads one stream of text: recognises it, decodes it, and reports each bad record."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.formats.flow_columns import read_records
from edgeids_streams.formats.format import Format
from edgeids_streams.formats.recognition import SAMPLE_LINES, InputSpec, Layout, recognise
from edgeids_streams.parsing.lines import Lines, splitter
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

Batch = Flows | Rows
AnyBatch = Flows | Rows | Names

MAX_MESSAGE = 4 << 20
CHUNK_BYTES = 1 << 20
BATCH_ROWS = 10_000
LIVE_CHUNK_BYTES = 1 << 19  # Smaller, since a running agent has less memory to spare.
CHUNK_LINES = 1 << 13
_ZEEK_HEADER = b"\n#fields"


class Reader:
    def __init__(self, origin: str, expected: InputSpec, problems: Problems) -> None:
        self.origin, self._expected, self._problems = origin, expected, problems
        self.assembly = Assembly()
        self.layout: Layout | None = None
        self.records = 0
        self.line = 0
        self._lines: Lines | None = None
        self._signature: object = None
        self._new_file = False

    @property
    def unread(self) -> int:
        """The bytes of a half-written last line."""
        return len(self._lines.tail) if self._lines else 0

    def feed(self, data: bytes) -> Iterator[Batch]:
        """Takes the next bytes of a file."""
        if self._lines is None:
            if b"\0" in data[:4]:
                raise UserError(f"{self.origin} is not UTF-8 text; if it is UTF-16, save it as UTF-8")
            data = data.removeprefix(codecs.BOM_UTF8)
            self._lines = splitter(data, self.origin, self._problems)
        return self._read(self._lines.feed(data))

    def resume(self, head: bytes, line: int) -> None:
        """Learns the layout from a file's first bytes, to go on from one of its later lines."""
        self._recognise(Lines(self.origin, self._problems).feed(head.removeprefix(codecs.BOM_UTF8)))
        self._lines, self.line = splitter(head, self.origin, self._problems), line

    def finish(self) -> Iterator[Batch]:
        """Ends a file. What is fed next is the start of another."""
        if self._lines:
            yield from self._read(self._lines.finish())
        self._lines, self.line, self._new_file = None, 0, True

    def messages(self, payloads: list[bytes]) -> Iterator[Batch]:
        """Takes whole messages. Those that start alike are decoded together."""
        return gathered(self._messages(payloads))

    def _messages(self, payloads: list[bytes]) -> Iterator[Batch]:
        pieces = (size // LIVE_CHUNK_BYTES for size in accumulate(map(len, payloads)))
        for (signature, _), alike in groupby(payloads, lambda payload: (_signature(payload), next(pieces))):
            self._lines, self.line = Lines(self.origin, self._problems), 0
            chunk = self._lines.feed(b"\n".join([*alike, b""]).removeprefix(codecs.BOM_UTF8))
            self._new_file, before = signature != self._signature, self.records
            try:
                yield from self._read(chunk)
            except UserError as error:  # One publisher's mistake must not stop the stream.
                self._problems.report(BAD_RECORDS, str(error), sum(map(bool, chunk.split(b"\n"))))
            self._signature = signature if self.records > before else None

    def _read(self, chunk: bytes) -> Iterator[Batch]:
        # Zeek logs that were joined may each have other columns.
        while chunk:
            cut = chunk.find(_ZEEK_HEADER) + 1 if b"#" in chunk else 0
            part, chunk = (chunk[:cut], chunk[cut:]) if cut else (chunk, b"")
            if self.layout is None or self._new_file or part.startswith(_ZEEK_HEADER[1:]):
                part, self._new_file = self._recognise(part), False
            if self.layout:
                yield from self._decode(part, self.layout)

    def _recognise(self, chunk: bytes) -> bytes:
        """Looks for a layout, and gives the chunk from its first record on."""
        try:
            layout = recognise(chunk, self._expected)
        except UserError as error:
            raise UserError(f"{self.origin}: {error}") from None
        if layout:
            self.layout = layout
            self.line += layout.preamble
            return b"".join(chunk.split(b"\n", layout.preamble)[layout.preamble :])
        if self.layout is None:
            *sample, rest = chunk.split(b"\n", SAMPLE_LINES)
            lines = [line for line in sample if line.strip() and not line.startswith(b"#")]
            self.line += chunk.count(b"\n")
            if lines:
                message = f"{self.origin}: {lines[0][:60].decode(errors='replace')!r} is in no known format"
                self._problems.report(BAD_RECORDS, message, len(lines) + rest.count(b"\n"))
        return chunk

    def _decode(self, chunk: bytes, layout: Layout) -> Iterator[Batch]:
        count = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        if count > 2 * CHUNK_LINES:  # Short lines must not cost more memory than long ones.
            cut = chunk.rfind(b"\n", 0, len(chunk) // 2) + 1 or chunk.find(b"\n") + 1
            yield from self._decode(chunk[:cut], layout)
            yield from self._decode(chunk[cut:], layout)
            return
        cells, content = layout.cells(chunk), layout.content
        batch: Batch
        if isinstance(content, Format):
            records = read_records(cells, content, layout.bound)
            self.records += len(records)
            batch = self.assembly.add(records, content.one_way, content.interim)
        else:
            batch = content.rows(cells)
            self.records += len(batch)
        if faults := cells.faults_by_line():
            lines = chunk.split(b"\n")
            for at, fault in sorted(faults.items()):
                if not layout.is_chatter(lines[at]):
                    self._problems.report(BAD_RECORDS, f"{self.origin}, line {self.line + at + 1}: {fault}")
        self.line += count
        del cells  # The decoded objects take far more memory than their columns.
        if len(batch):
            yield batch


def gathered(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Joins small batches. Text is best decoded in pieces that fit the cache, and scored in larger ones."""
    parts: list[Any] = []
    for batch in batches:
        parts.append(batch)
        if sum(map(len, parts)) >= BATCH_ROWS or isinstance(batch, Rows):
            joined, parts = type(batch).join(parts), []
            yield joined
    if any(parts):
        yield Flows.join(parts)


def _signature(payload: bytes) -> object:
    """Something cheap that differs between formats: JSON's first key, or the number of separators."""
    if payload[:1] == b"{":
        return payload[: payload.find(b":", 0, 64)]
    line = payload.partition(b"\n")[0]
    return line[:1].isdigit(), line.count(b"\t"), line.count(b","), line.count(b"|")
