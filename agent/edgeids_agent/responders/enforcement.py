"""Holds an enforcer to the ledger: applies each change, checks what is in force, puts back and renews."""

import time
from collections.abc import Mapping

from edgeids_agent.responders.enforcer import Enforcer
from edgeids_agent.responders.gateways import Gateway
from edgeids_agent.responders.ledger import Ledger
from edgeids_agent.responders.renewal import Renewal
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.timers import Every

MAX_INSPECTION_SECONDS = 3
INSPECTIONS_A_TERM = 12  # At least, so that a short block is renewed in time too.
EXPIRY_TOLERANCE_SECONDS = 1  # A rule that is this close to its end may have gone already.


class Enforcement:
    def __init__(
        self,
        enforcer: Enforcer,
        ledger: Ledger,
        gateways: Mapping[str, Gateway],
        block_seconds: float,
        problems: Problems,
    ) -> None:
        """Raises UserError if the enforcer cannot be used at all."""
        self._enforcer = enforcer
        self._ledger = ledger
        self._gateways = gateways
        self._problems = problems
        self._renewal = Renewal(block_seconds)
        self._inspections = Every(min(MAX_INSPECTION_SECONDS, block_seconds / INSPECTIONS_A_TERM))
        self._stamp = ledger.stamp()
        self._applied = ledger.active()
        enforcer.apply(self._applied, gateways)
        ledger.verified = {}

    def step(self) -> None:
        try:
            changed = self._apply_changes()
            if self._applied and (changed or self._inspections.due()):
                self._inspect()
        except UserError as error:
            self._problems.report("enforcer_errors", str(error))
            self._ledger.verified = {str(block.match): str(error) for block in self._ledger.active()}

    def _apply_changes(self) -> bool:
        stamp = self._ledger.stamp()
        if stamp == self._stamp:
            return False
        blocks = self._ledger.active()
        changed = blocks != self._applied
        if changed:
            self._enforcer.apply(blocks, self._gateways)
            self._applied = blocks
        self._stamp = stamp
        return changed

    def _inspect(self) -> None:
        blocks = self._ledger.active()
        inspection = self._enforcer.inspect(blocks, self._gateways)
        now = time.time()
        missing = {
            block: cause for block, cause in inspection.missing.items() if block.until > now + EXPIRY_TOLERANCE_SECONDS
        }
        self._ledger.verified = {str(block.match): missing.get(block, "") for block in blocks}
        if renewed := self._renewal.review(blocks, inspection.dropped, now):
            for block in self._ledger.change(renewed.get):
                log.info("%s is still attacking; its block has %.0f s more", block.match.src, block.until - now)
        if missing:
            block, cause = next(iter(missing.items()))
            message = f"the block on {block.match} is not in force ({cause}); applying it again"
            self._problems.report("missing_blocks", message, len(missing))
        blocks = self._ledger.active()
        if missing or not set(blocks) <= set(self._applied):
            self._enforcer.apply(blocks, self._gateways)
        self._applied = blocks
