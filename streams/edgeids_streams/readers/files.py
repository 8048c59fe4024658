"""Reads whole files and folders: logs, tables and packet captures, compressed or not."""

import contextlib
import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from edgeids_streams.formats.errors import OtherContent
from edgeids_streams.formats.layouts import NameLayout
from edgeids_streams.formats.names.dnsmasq import DnsmasqNames
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers.compression import read_blocks
from edgeids_streams.readers.reader import LIVE_CHUNK_BYTES, AnyBatch, Batch, Reader, gathered
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems, QuietProblems

MAX_UNRECOGNISED = 8 << 20
PREVIEW_BYTES = 1 << 15
NO_FLOWS = "the flows"  # The subject of the condition that is raised when the input holds names alone.

_CAPTURES = tuple(bytes.fromhex(magic) for magic in ["a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a"])


def read_paths(paths: Sequence[str], expected: InputSpec, problems: Problems) -> Iterator[AnyBatch]:
    """All that the files and folders hold, names included, one file after another. `-` is standard input.

    Input with neither flows nor names is an error. Names alone raise the condition NO_FLOWS.
    """
    return (batch for _, batch in read_numbered(paths, expected, problems))


def read_numbered(
    paths: Sequence[str], expected: InputSpec, problems: Problems, assemble: bool = True
) -> Iterator[tuple[int, AnyBatch]]:
    """As `read_paths`, with the number of each batch's file. `assemble` is as in `Reader`."""
    causes: list[str] = []
    has_flows = False
    has_names = False
    for number, batch in _read_all(paths, expected, problems, causes, assemble):
        if isinstance(batch, Names):
            has_names = True
        elif len(batch):
            has_flows = True
        yield number, batch
    if has_flows:
        return
    message = f"no {'rows' if expected.kind == 'table' else 'flows'} were found: {_summary(causes)}"
    if not has_names:
        raise UserError(message)
    problems.begin(NO_FLOWS, message)


def read_file(path: str, expected: InputSpec, problems: Problems) -> Iterator[Batch]:
    """The flows or table rows in a file or folder, without its names. `-` is standard input."""
    return (batch for _, batch in _read_all([path], expected, problems, []) if not isinstance(batch, Names))


def check_log(path: str, expected: InputSpec, needs_flows: bool) -> str:
    """Says what a log that an agent is to follow holds, or raises the reason why it is of no use."""
    problems = QuietProblems()
    reader = Reader(path, expected, problems)
    with _open(path) as stream:
        for _ in _read_text(iter(lambda: stream.read(LIVE_CHUNK_BYTES), b""), reader, problems):
            if reader.records or (reader.name_records and not needs_flows):
                break
    layout = reader.layout
    if reader.records:
        return "it holds records"
    if not needs_flows and (reader.name_records or (isinstance(layout, NameLayout) and layout.name_reader)):
        return "it is a log of names"
    if layout and (layout.name_reader or isinstance(layout, NameLayout)):
        raise UserError(layout.why_no_flows)
    return "it holds no records yet"


def _summary(causes: list[str]) -> str:
    if not causes:
        return "the folder holds no files"
    return "; ".join(causes[:3]) + (f"; and {len(causes) - 3} more files" if len(causes) > 3 else "")


def _read_all(
    paths: Sequence[str], expected: InputSpec, problems: Problems, causes: list[str], assemble: bool = True
) -> Iterator[tuple[int, AnyBatch]]:
    """Adds to `causes` what each file would have lacked, had it given no flows."""
    files = [file for path in paths for file in _files_in(path, expected)]
    if len(files) > 1:
        # dnsmasq leaves the year out, so its logs come last and take the year of the flows.
        files.sort(key=_is_dnsmasq_log)
    for number, file in enumerate(files):
        try:
            for batch in _read_one(file, expected, problems, causes, assemble):
                if isinstance(batch, Flows) and len(batch):
                    expected = replace(expected, near=float(batch.start[0]))
                yield number, batch
        except UserError as error:
            is_other = isinstance(error, OtherContent)
            if file in paths and not (is_other and len(files) > 1):
                raise
            causes.insert(len(causes) if is_other else 0, str(error))
            problems.report("skipped_files", f"passed over: {error}")


def _files_in(path: str, expected: InputSpec) -> list[str]:
    """The path itself, or the files in a folder and its subfolders, by the time of their first records."""
    if path == "-" or not Path(path).is_dir():
        return [path]
    inside = (file for file in Path(path).rglob("*") if file.is_file())
    visible = [file for file in inside if not any(part.startswith(".") for part in file.relative_to(path).parts)]
    return sorted(map(str, visible), key=lambda file: (_first_time(file, expected), file))


@contextlib.contextmanager
def _open(path: str) -> Iterator[Any]:
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None


def _preview(path: str, expected: InputSpec) -> tuple[Reader, list[AnyBatch]]:
    """A reader that has seen the start of a file, and what it gave."""
    reader = Reader(path, expected, QuietProblems())
    if Path(path).is_file():  # A pipe can be read only once.
        with contextlib.suppress(UserError), _open(path) as stream:
            head = next(read_blocks(stream, path, QuietProblems(), PREVIEW_BYTES), b"")
            return reader, [*reader.feed(head[:PREVIEW_BYTES]), *reader.release(0)]
    return reader, []


def _first_time(path: str, expected: InputSpec) -> float:
    _, batches = _preview(path, expected)
    return min((float(batch.end[0]) for batch in batches if isinstance(batch, Flows)), default=-math.inf)


def _is_dnsmasq_log(path: str) -> bool:
    reader, _ = _preview(path, InputSpec(kind="flows"))
    return reader.layout is not None and isinstance(reader.layout.name_reader, DnsmasqNames)


def _read_one(
    path: str, expected: InputSpec, problems: Problems, causes: list[str], assemble: bool
) -> Iterator[AnyBatch]:
    origin = "standard input" if path == "-" else path
    with _open(path) as stream:
        blocks = read_blocks(stream, origin, problems)
        head = next(blocks, b"")
        if head.startswith(_CAPTURES):
            yield from _read_capture(head, blocks, origin, expected, problems)
            causes.append(f"{origin}: it holds no IP packets")
            return
        reader = Reader(origin, expected, problems, assemble)
        batches = _read_text(chain([head], blocks), reader, problems)
        yield from gathered(batches) if assemble and stream.seekable() else batches
        causes.append(f"{origin}: {reader.layout.why_no_flows if reader.layout else 'it is empty'}")


def _read_capture(
    head: bytes, rest: Iterator[bytes], origin: str, expected: InputSpec, problems: Problems
) -> Iterator[AnyBatch]:
    from edgeids_streams.packets.captures import read_capture

    if expected.kind == "table":
        raise UserError(f"{origin} holds packets, and the model takes table rows")
    return read_capture(head, rest, origin, problems)


def _read_text(blocks: Iterator[bytes], reader: Reader, problems: Problems) -> Iterator[AnyBatch]:
    bad_before = problems.counts[BAD_RECORDS]
    earlier_fault = problems.first.pop(BAD_RECORDS, None)
    size = 0
    for block in blocks:
        if size > MAX_UNRECOGNISED and not reader.layout:
            break
        size += len(block.lstrip(b"\0"))
        yield from reader.feed(block)
    yield from reader.finish()
    yield from reader.release(0)
    bad = problems.counts[BAD_RECORDS] - bad_before
    if reader.records or reader.name_records or not bad:
        return
    message = f"no record could be read. {problems.first.get(BAD_RECORDS, earlier_fault)}"
    if reader.layout:
        raise UserError(message)
    problems.counts -= Counter({BAD_RECORDS: bad})  # Lines of some other kind of file are no bad records.
    raise OtherContent(message)
