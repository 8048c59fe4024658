"""`edgeids replay`: files in, and messages of our own JSON out, with flows and names merged by time."""

import secrets
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing

from edgeids_streams import brokers
from edgeids_streams.brokers.interface import BrokerSettings, Session
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.formats.writer import json_lines
from edgeids_streams.protocol.topics import FLOWS
from edgeids_streams.readers.ordered import read_in_order
from edgeids_streams.readers.reader import AnyBatch
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems, log

MESSAGE_BYTES = 400_000
MAX_IN_FLIGHT = 8
MESSAGES_A_SECOND = 50  # At a set rate.


def replay_files(
    files: Sequence[str], name: str, rate: float | None, expected: InputSpec, broker: BrokerSettings
) -> None:
    problems = Problems()
    count = publish(read_in_order(files, expected, problems), name, rate, broker)
    log.info("published %d records; %s", count, problems.summary())


def publish(batches: Iterable[AnyBatch], name: str, rate: float | None, settings: BrokerSettings) -> int:
    session = Session(f"edgeids-replay-{secrets.token_hex(4)}", durable=False)
    with closing(brokers.connect(settings, session, Inbox(), Problems())) as broker:
        broker.wait_until_connected()
        receipts: deque[Future[None]] = deque()
        began = time.monotonic()
        count = 0
        max_lines = max(int(rate / MESSAGES_A_SECOND), 1) if rate else MESSAGE_BYTES
        for lines in _messages(batches, max_lines, min(MESSAGE_BYTES, broker.max_payload)):
            if rate:
                time.sleep(max(began + count / rate - time.monotonic(), 0))
            receipts.append(broker.publish(FLOWS, name, b"\n".join(lines)))
            count += len(lines)
            if len(receipts) >= MAX_IN_FLIGHT:
                broker.confirm(receipts.popleft())
        for receipt in receipts:
            broker.confirm(receipt)
    return count


def _messages(batches: Iterable[AnyBatch], max_lines: int, max_bytes: int) -> Iterator[list[bytes]]:
    for batch in filter(len, batches):
        lines = json_lines(batch)
        step = max(min(max_lines, max_bytes // (max(map(len, lines)) + 1)), 1)
        yield from (lines[at : at + step] for at in range(0, len(lines), step))
