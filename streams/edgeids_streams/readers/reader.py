"""Reads one stream of text: recognises it, decodes it, and reports each bad record."""

import codecs
from collections.abc import Generator, Hashable, Iterable, Iterator
from itertools import accumulate, groupby

import numpy as np
from cachetools import LRUCache

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.formats.delimited_layouts import ZEEK_HEADER
from edgeids_streams.formats.format import Format
from edgeids_streams.formats.layouts import FlowLayout, Layout
from edgeids_streams.formats.recognition import SAMPLE_LINES, find_envelope, recognise
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.parsing.envelopes import Envelope
from edgeids_streams.parsing.lines import Lines, splitter
from edgeids_streams.readers.binary import refuse_unless_text
from edgeids_streams.records.exported import InterimRecords, OneWayRecords, Records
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
MAX_CHUNK_LINES = 1 << 14
MAX_JSON_LAYOUTS = 4  # Kept for a topic on which formats alternate.


class Reader:
    """The names in a chunk come before its flows. Without `assemble`, records come as the exporter wrote them."""

    def __init__(self, origin: str, expected: InputSpec, problems: Problems, assemble: bool = True) -> None:
        self._assemble = assemble
        self.origin = origin
        self._expected = expected
        self._problems = problems
        self.assembly = Assembly(origin, problems)
        self.layout: Layout | None = None
        self.records = 0  # Flow records and table rows.
        self.name_records = 0
        self.line = 0
        self._envelope: Envelope | None = None
        self._lines: Lines | None = None
        self._signature: Hashable = None
        self._json_layouts: LRUCache[Hashable, tuple[Layout, Envelope | None]] = LRUCache(MAX_JSON_LAYOUTS)
        self._new_file = False

    @property
    def unread(self) -> int:
        """The bytes of a half-written last line."""
        return len(self._lines.tail) if self._lines else 0

    @property
    def waiting(self) -> bool:
        """Whether a record is being held for its reply."""
        return bool(self.assembly.waiting) or any(
            layout.name_reader and layout.name_reader.waiting for layout in self._layouts()
        )

    def release(self, waited: float) -> Iterator[AnyBatch]:
        """The DNS questions and one-way records that have waited that many seconds for their replies."""
        for layout in self._layouts():
            if layout.name_reader and (names := layout.name_reader.release(waited)):
                self.name_records += len(names)
                yield names
        if flows := self.assembly.release(waited):
            yield flows

    def feed(self, data: bytes) -> Iterator[AnyBatch]:
        """Takes the next bytes of a file."""
        if self._lines is None:
            # A file that was truncated under a writer that does not append starts with a run of zeros.
            data = data.lstrip(b"\0") if data.startswith(b"\0" * 8) else data
            if not data:
                return
            refuse_unless_text(data, self.origin)
            data = data.removeprefix(codecs.BOM_UTF8)
            self._lines = splitter(data, self.origin, self._problems)
        yield from self._read(self._lines.feed(data))

    def resume(self, head: bytes, line: int) -> None:
        """Learns the layout from a file's first bytes, to go on from one of its later lines."""
        chunk = Lines(self.origin, self._problems).feed(head.removeprefix(codecs.BOM_UTF8))
        self._envelope = find_envelope(chunk, self._expected)
        self.layout = self._find_layout(self._envelope.unwrap(chunk) if self._envelope else chunk) or self.layout
        self._lines = splitter(head, self.origin, self._problems)
        self._new_file = False
        self.line = line

    def finish(self) -> Iterator[AnyBatch]:
        """Ends a file. What is fed next is the start of another."""
        if self._lines:
            yield from self._read(self._lines.finish())
        self._lines = None
        self._new_file = True
        self.line = 0

    def messages(self, payloads: list[bytes]) -> Iterator[AnyBatch]:
        """Takes whole messages. Those that start alike are decoded together."""
        batches = self._messages(payloads)
        return gathered(batches) if self._assemble else batches

    def expects(self, payloads: list[bytes]) -> bool:
        """Whether these messages look like its last ones, and come in no envelope."""
        return self._envelope is None and all(_signature(payload) == self._signature for payload in payloads)

    def take_decoded(self, records: Records) -> Iterator[AnyBatch]:
        """In place of `messages`, for records that `decode_together` has read."""
        assert isinstance(self.layout, FlowLayout)
        return self._as_exported(records, self.layout.form)

    def _layouts(self) -> set[Layout]:
        return {*filter(None, [self.layout]), *(layout for layout, _ in self._json_layouts.values())}

    def _messages(self, payloads: list[bytes]) -> Iterator[AnyBatch]:
        pieces = (size // LIVE_CHUNK_BYTES for size in accumulate(map(len, payloads)))
        for (signature, _), alike in groupby(payloads, lambda payload: (_signature(payload), next(pieces))):
            self._lines = Lines(self.origin, self._problems)
            self.line = 0
            chunk = self._lines.feed(b"\n".join([*alike, b""]).removeprefix(codecs.BOM_UTF8))
            self._new_file = signature != self._signature
            if known := self._json_layouts.get(signature):
                self.layout, self._envelope = known
                self._new_file = False
            bad_before = self._problems.counts[BAD_RECORDS]
            read_before = self.records + self.name_records
            try:
                yield from self._read(chunk)
            except UserError as error:  # One publisher's mistake must not stop the stream.
                self._problems.report(BAD_RECORDS, str(error), sum(map(bool, chunk.split(b"\n"))))
            fits = self.records + self.name_records > read_before or self._problems.counts[BAD_RECORDS] == bad_before
            self._signature = signature if fits else None
            if fits and self.layout and isinstance(signature, bytes):
                self._json_layouts[signature] = (self.layout, self._envelope)
            else:
                self._json_layouts.pop(signature, None)

    def _read(self, chunk: bytes) -> Iterator[AnyBatch]:
        if chunk and (self.layout is None or self._new_file):
            self._envelope = find_envelope(chunk, self._expected)
        if self._envelope:
            chunk = self._envelope.unwrap(chunk)
        # Zeek logs that were joined may each have other columns.
        while chunk:
            cut = _next_zeek_log(chunk)
            part = chunk[:cut]
            chunk = chunk[cut:]
            if self.layout is None or self._new_file or _has_zeek_header(part):
                part = yield from self._recognise(part)
                self._new_file = False
            if self.layout:
                yield from self._decode(part, self.layout)

    def _find_layout(self, chunk: bytes) -> Layout | None:
        try:
            layout = recognise(chunk, self._expected)
        except UserError as error:
            raise type(error)(f"{self.origin}: {error}") from None
        # A log that was truncated goes on without its header, in the same columns.
        lost_its_header = isinstance(self.layout, FlowLayout) and self.layout.header and layout and layout.is_guessed
        return None if lost_its_header and self._signature is None else layout

    def _recognise(self, chunk: bytes) -> Generator[AnyBatch, None, bytes]:
        """Looks for a layout, and returns the chunk from its first record on."""
        if layout := self._find_layout(chunk):
            if self.layout and self.layout.name_reader and (unanswered := self.layout.name_reader.release(0)):
                yield unanswered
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

    def _decode(self, chunk: bytes, layout: Layout) -> Iterator[AnyBatch]:
        line_count = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        if line_count > MAX_CHUNK_LINES:  # Short lines must not cost more memory than long ones.
            cut = chunk.rfind(b"\n", 0, len(chunk) // 2) + 1 or chunk.find(b"\n") + 1
            yield from self._decode(chunk[:cut], layout)
            yield from self._decode(chunk[cut:], layout)
            return
        decoded = layout.decode(chunk)
        if decoded.faults:
            lines = chunk.split(b"\n")
            for number, fault in sorted(decoded.faults.items()):
                if not layout.ignores(lines[number]):
                    self._problems.report(BAD_RECORDS, f"{self.origin}, line {self.line + number + 1}: {fault}")
        self.line += line_count
        if decoded.names:
            self.name_records += len(decoded.names)
            yield decoded.names
        if decoded.rows:
            self.records += len(decoded.rows)
            yield decoded.rows
        if decoded.records and decoded.form:
            yield from self._as_exported(decoded.records, decoded.form)

    def _as_exported(self, records: Records, form: Format) -> Iterator[AnyBatch]:
        self.records += len(records)
        if form.assembled:
            yield records.flows()
            return
        record_type = OneWayRecords if form.one_way else InterimRecords if form.interim else Records
        records = record_type(**vars(records))
        if batch := self.assembly.take(records) if self._assemble else records:
            yield batch


def gathered(batches: Iterable[AnyBatch]) -> Iterator[AnyBatch]:
    """Joins small batches of flows. Text is best decoded in pieces that fit the cache, and scored in larger ones."""
    parts: list[Flows] = []
    for batch in batches:
        if not isinstance(batch, Flows):
            yield batch
            continue
        parts.append(batch)
        if sum(map(len, parts)) >= BATCH_ROWS:
            joined = Flows.join(parts)
            parts.clear()
            yield joined
    if any(parts):
        yield Flows.join(parts)


def _has_zeek_header(chunk: bytes) -> bool:
    return chunk.startswith(b"#") and (chunk.startswith(ZEEK_HEADER) or b"\n" + ZEEK_HEADER in chunk)


def _next_zeek_log(chunk: bytes) -> int:
    """Where the first of Zeek's headers that follows a record starts, or else the chunk's length."""
    at = 0
    while chunk.startswith(b"#", at) and not chunk.startswith(ZEEK_HEADER, at):
        at = chunk.find(b"\n", at) + 1 or len(chunk)
    following = chunk.find(b"\n" + ZEEK_HEADER, at) if b"#" in chunk else -1
    return following + 1 or len(chunk)


def _signature(payload: bytes) -> Hashable:
    """Something cheap that differs between formats: JSON's first key, or the number of separators."""
    if payload[:1] == b"{":
        return payload[: payload.find(b":", 0, 64)]
    line = payload.partition(b"\n")[0]
    return line[:1].isdigit(), line.count(b"\t"), line.count(b","), line.count(b"|")
