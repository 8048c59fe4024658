"""Reads a pcap or pcapng file into flows and names."""

from collections.abc import Iterator
from itertools import chain

from edgeids_streams.packets.analyser import PacketAnalyser
from edgeids_streams.packets.frames import DamagedCapture
from edgeids_streams.packets.pcap import SHORT_BLOCK_BYTES, read_frames
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

BATCH_ROWS = 10_000  # Results are gathered up to so many, unless a pipe has no more for now.
FRAMES_TO_REFUSE_EARLY = 10_000  # If none of so many is understood, the rest of the file is not read.


def read_capture(
    head: bytes, rest: Iterator[bytes], origin: str, problems: Problems, names: bool = True
) -> Iterator[Flows | Names]:
    """`head` is the file's first block, and `rest` gives the others."""
    analyser = PacketAnalyser(origin, problems, with_names=names)
    try:
        for buffer, frames in read_frames(chain([head], rest)):
            analyser.add(buffer, frames)
            if analyser.waiting >= BATCH_ROWS or frames.end[-1] < SHORT_BLOCK_BYTES:
                yield from analyser.results()
            if not analyser.understood and analyser.skipped.total() >= FRAMES_TO_REFUSE_EARLY:
                break
    except DamagedCapture as error:
        if not analyser.frames:
            raise UserError(f"{origin} is a damaged packet capture: {error}") from None
        problems.report(BAD_RECORDS, f"{origin} cannot be read past packet {analyser.frames}: {error}")
    yield from analyser.finish()
    _account_for_packets(analyser, origin, problems)


def _account_for_packets(analyser: PacketAnalyser, origin: str, problems: Problems) -> None:
    skipped = analyser.skipped.total()
    if skipped > analyser.understood:
        cause, _ = analyser.skipped.most_common(1)[0]
        raise UserError(f"{skipped} of {analyser.frames} packets in {origin} are not understood: {cause}")
    if not analyser.frames:
        raise UserError(f"{origin} is a packet capture with no packets in it")
    if not analyser.understood:
        raise UserError(f"none of the {analyser.frames} packets in {origin} is IP or ARP, so it holds no flows")
    for cause, count in analyser.skipped.most_common():
        problems.report(BAD_RECORDS, f"{origin}: {count} packets were skipped: {cause}", count)
