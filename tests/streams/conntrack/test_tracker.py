"""When connections are reported, from messages laid out as the kernel's are."""

import random
import socket
import struct

import numpy as np
import pytest

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.conntrack.entries import decode_entries
from edgeids_streams.conntrack.tracker import ConnectionTracker, TcpState
from edgeids_streams.records.flows import TCP, Flows, State
from tests.packets import CLIENT, SERVER, START, summary

TIMEOUTS = {TCP: np.array([10, 30, 60, 120, 300, 432000])}


def attribute(number, *parts):
    value = b"".join(parts)
    return struct.pack("HH", 4 + len(value), number) + value + bytes(-len(value) % 4)


def message(counts, state=TcpState.ESTABLISHED, start=1, expires_in=431999, src=CLIENT, sport=40000, stop=None):
    """`counts` are the client's and the server's packets, of 100 bytes each."""

    def direction(number, address, port):
        ports = attribute(2, attribute(1, bytes([TCP])), attribute(2, port.to_bytes(2)))
        return attribute(number, attribute(1, attribute(1, socket.inet_aton(address))), ports)

    def nanoseconds(number, seconds):
        return attribute(number, (int(START + seconds) * 10**9).to_bytes(8)) if seconds is not None else b""

    body = direction(1, src, sport) + direction(2, SERVER, 443)
    body += attribute(3, (0 if state == TcpState.SYN_SENT else 2).to_bytes(4)) + attribute(7, expires_in.to_bytes(4))
    for number, packets in zip((9, 10), counts, strict=False):
        body += attribute(number, attribute(1, packets.to_bytes(8)), attribute(2, (100 * packets).to_bytes(8)))
    body += attribute(20, nanoseconds(1, start), nanoseconds(2, stop))
    body += attribute(4, attribute(1, attribute(1, bytes([state]))))
    return struct.pack("IH14x", 20 + len(body), 0x0100) + body


class Kernel:
    """Shows a tracker its table. Times are seconds since START."""

    def __init__(self):
        self.tracker = ConnectionTracker(START, TIMEOUTS)
        self._assembly = Assembly()

    def lists(self, now, *messages):
        records = self.tracker.listed(decode_entries(b"".join(messages)), START + now) if messages else None
        self.tracker.end_listing(START + now)
        return self._flows(records)

    def destroys(self, now, *messages):
        return self._flows(self.tracker.destroyed(decode_entries(b"".join(messages)), START + now))

    def _flows(self, records):
        return self._assembly.add(records, one_way=False) if records else Flows.empty()


def test_an_unanswered_attempt_is_reported_within_seconds_and_not_again_when_it_expires():
    kernel = Kernel()
    assert not kernel.lists(2, message((1, 0), TcpState.SYN_SENT, expires_in=118))
    flows = kernel.lists(7, message((3, 0), TcpState.SYN_SENT, expires_in=117))
    assert summary(flows) == [(CLIENT, 40000, SERVER, 443, 3, 0, 300, 0)]
    assert (flows.state.tolist(), flows.duration.tolist()) == ([State.UNANSWERED], [3])
    assert not kernel.lists(120, message((3, 0), TcpState.SYN_SENT, expires_in=4))
    assert not kernel.lists(125)
    assert not kernel.destroys(125, message((3, 0), TcpState.SYN_SENT, expires_in=0, stop=125))


def test_a_long_connection_is_reported_each_minute_with_its_totals():
    kernel = Kernel()
    reports = {now: flows for now in range(5, 200, 5) if (flows := kernel.lists(now, message((now, 2 * now))))}
    assert len(reports) == 3
    assert np.diff([1, *reports]).max() <= 60
    flows = Flows.join(list(reports.values()))
    assert flows.src_packets.tolist() == list(reports)
    assert flows.continued.tolist() == [False, True, True]
    assert set(flows.start) == {START + 1}


def test_a_connection_that_goes_quiet_is_reported_with_the_time_of_its_last_packet():
    kernel = Kernel()
    reports = [kernel.lists(now, message((5, 4), expires_in=432000 - (now - 3))) for now in range(5, 60, 5)]
    assert [len(flows) for flows in reports] == [0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]
    assert (reports[3].end.tolist(), reports[3].state.tolist()) == ([START + 3], [State.OPEN])


def test_counters_that_another_program_zeroes_lose_nothing_that_follows():
    kernel = Kernel()
    kernel.lists(70, message((50, 40)))
    assert kernel.destroys(72, message((3, 2), TcpState.CLOSE, stop=72)).src_packets.tolist() == [53]


def test_loopback_and_connections_without_counts_are_left_out():
    kernel = Kernel()
    assert not kernel.lists(70, message((5, 4), src="127.0.0.1"), message((), sport=40001))
    assert kernel.tracker.uncounted == 1


def test_connections_that_have_gone_are_forgotten():
    kernel = Kernel()
    assert len(kernel.lists(70, *[message((5, 4))] * 2)) == 1
    kernel.lists(75)
    kernel.lists(80)
    assert len(kernel.lists(85, message((5, 4)))) == 1


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::DeprecationWarning")
def test_no_damage_crashes_the_decoder_or_the_tracker():
    rng = random.Random(0)
    tracker = ConnectionTracker(START, TIMEOUTS)
    decoded = 0
    for round_number in range(300):
        data = bytearray(b"".join(message((5, 4), sport=port, stop=9) for port in range(8)))
        for _ in range(rng.randrange(40)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 4, 0xFF, rng.randrange(256)])
        if entries := decode_entries(bytes(data[: rng.choice([len(data), rng.randrange(len(data))])])):
            decoded += len(entries)
            tracker.destroyed(entries, START + round_number)
            tracker.listed(entries, START + round_number)
            tracker.end_listing(START + round_number)
    assert decoded > 1000
