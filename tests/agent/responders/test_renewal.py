"""A block with the default length, followed second by second."""

import pytest

from edgeids_agent.responders.blocks import Block, Match
from edgeids_agent.responders.renewal import Renewal

TCP = 6
HOST_PAIR = Match("10.0.0.66", "10.0.0.7")
ATTEMPTS = Match("10.0.0.66", "10.0.0.7", TCP)
TERM = 600


def blocked_for(attack_rate, dropped_in_second):
    block = Block(
        match=HOST_PAIR,
        gateway="gw",
        alert_id="a",
        class_name="scan",
        since=0,
        until=TERM,
        term=TERM,
        attack_protocol=TCP,
        attack_rate=attack_rate,
    )
    renewal = Renewal(TERM)
    now = 0
    while now < block.until:
        block = renewal.review([block], dropped_in_second(now), now).get(block, block)
        now += 1
    return now


@pytest.mark.parametrize(("attack_rate", "period"), [(50, 1), (1 / 30, 30)], ids=["a scanner", "a bot that calls home"])
def test_an_attacker_that_never_stops_is_blocked_for_twelve_hours(attack_rate, period):
    assert blocked_for(attack_rate, lambda now: {ATTEMPTS: int(now % period == 0)}) == 12 * 3600


def test_a_block_ends_with_the_term_in_which_the_attack_stopped():
    assert blocked_for(50, lambda now: {ATTEMPTS: 50 if now < 200 else 0}) == TERM
    assert blocked_for(50, lambda now: {ATTEMPTS: 50 if now < 1000 else 0}) == TERM + 2 * TERM


def test_a_client_that_only_retries_does_not_renew_its_block():
    assert blocked_for(50, lambda now: {ATTEMPTS: 5 if now % 30 == 0 else 0}) == TERM


def test_the_hosts_traffic_in_other_protocols_does_not_renew_its_block():
    assert blocked_for(50, lambda now: {HOST_PAIR: 100}) == TERM
