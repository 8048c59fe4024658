"""Renews a block while its rules' counters show that the attack goes on. It does no I/O and reads no clock."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from edgeids_agent.responders.blocks import Block, Match
from edgeids_agent.responders.policy import MAX_TERM_FACTOR

COUNTED_SHARE = 1 / 2  # Attempts count in this last part of a term,
DECIDING_SHARE = 1 / 4  # and can renew the block in this last part.
MIN_ATTEMPTS = 3
# The attack goes on if attempts come at this share of the incident's rate, or at this many packets a second.
# A client that only retries a blocked connection stays under the second.
MIN_SHARE_OF_RATE = 0.5
ATTACK_PACKETS_A_SECOND = 0.5
# A harmless host that retries as fast as it was accused of looks the same to a counter, so every block ends.
MAX_TOTAL_FACTOR = 72


class Renewal:
    def __init__(self, block_seconds: float) -> None:
        self._max_term = block_seconds * MAX_TERM_FACTOR
        self._max_total = block_seconds * MAX_TOTAL_FACTOR
        self._attempts: Counter[Block] = Counter()

    def review(self, blocks: Sequence[Block], dropped: Mapping[Match, int], now: float) -> dict[Block, Block]:
        """Takes the packets that each rule dropped since the last call. Gives each renewed block by its old form."""
        busy_rules = [(rule, packets) for rule, packets in dropped.items() if packets]
        attempts: Counter[Block] = Counter()
        renewed = {}
        for block in blocks:
            left = block.until - now
            if left > block.term * COUNTED_SHARE:
                continue
            counted = block.attempts
            attempts[block] = self._attempts[block] + sum(count for rule, count in busy_rules if counted.covers(rule))
            if left <= block.term * DECIDING_SHARE and attempts[block] >= _attempts_needed(block):
                term = min(2 * block.term, self._max_term)
                until = min(block.until + term, block.since + self._max_total)
                if until > block.until:
                    renewed[block] = msgspec.structs.replace(block, term=term, until=until)
        self._attempts = attempts
        return renewed


def _attempts_needed(block: Block) -> float:
    rate = min(block.attack_rate * MIN_SHARE_OF_RATE, ATTACK_PACKETS_A_SECOND)
    return max(MIN_ATTEMPTS, rate * block.term * COUNTED_SHARE)
