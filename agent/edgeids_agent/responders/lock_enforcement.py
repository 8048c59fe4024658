"""Fetches the local agent's locks, holds an enforcer to them, and tells the agent what they dropped."""

import time
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from edgeids_agent.locks import link
from edgeids_agent.locks.link import Drop, Lock, Report
from edgeids_agent.responders.enforcer import LockEnforcer
from edgeids_agent.responders.gateways import Gateway
from edgeids_agent.responders.ledger import Ledger
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.timers import Every

IDLE_FETCH_SECONDS = 2  # While there is no lock. With one, the agent is asked at every step.
INSPECTION_SECONDS = 2
RENEWAL_SECONDS = 10


class LockEnforcement:
    """Rules are given only the time that is left of the agent's lease, so they lapse if either process dies."""

    def __init__(
        self,
        enforcer: LockEnforcer | None,
        kind: str,
        agent_dir: Path,
        ledger: Ledger,
        gateways: Mapping[str, Gateway],
        problems: Problems,
    ) -> None:
        """With no enforcer, it only tells the agent that its locks are not in force."""
        self._enforcer = enforcer
        self._kind = kind
        self._agent_dir = agent_dir
        self._ledger = ledger
        self._gateways = gateways
        self._problems = problems
        self._revision = 0
        self._locks: list[Lock] = []
        self._lease_end = 0.0
        self._applied: list[Lock] = []
        self._faults: dict[str, str] = {}
        self._drops: list[Drop] = []
        self._idle_fetches = Every(IDLE_FETCH_SECONDS)
        self._inspections = Every(INSPECTION_SECONDS)
        self._renewals = Every(RENEWAL_SECONDS)

    def step(self) -> None:
        if self._locks or self._idle_fetches.due():
            self._fetch()
        if self._locks and time.monotonic() >= self._lease_end:
            log.warning("the agent in %s does not answer, so its locks are lifted until it does", self._agent_dir)
            self._locks = []
            self._revision = 0
        if not (self._locks or self._applied):
            self._faults = {}
            return
        is_paused = self._ledger.paused
        causes = {lock.key: self._why_not(lock, is_paused) for lock in self._locks}
        wanted = [lock for lock in self._locks if not causes[lock.key]]
        try:
            if self._enforcer and (wanted != self._applied or (wanted and self._inspections.due())):
                self._enforce(self._enforcer, wanted)
        except UserError as error:
            self._problems.report("enforcer_errors", str(error))
            self._faults = {lock.key: str(error) for lock in wanted}
        self._faults = {key: cause or self._faults.get(key, "it is being applied") for key, cause in causes.items()}

    def _fetch(self) -> None:
        report = Report(responder=self._kind, revision=self._revision, faults=self._faults, drops=self._drops)
        answer = link.ask(self._agent_dir, report)
        if answer is None:
            return
        self._drops = []
        self._lease_end = time.monotonic() + answer.seconds
        if answer.locks is not None and answer.seconds > 0:
            self._revision = answer.revision
            self._locks = answer.locks

    def _why_not(self, lock: Lock, is_paused: bool) -> str:
        if lock.gateway not in self._gateways:
            return f"the {self._kind} responder does not obey {lock.gateway}; give it that --gateway"
        if self._enforcer is None:
            return f"the {self._kind} responder only logs; give it --enforce"
        if is_paused:
            return f"the {self._kind} responder is paused"
        return "" if lock.addresses else "the device has no address"

    def _enforce(self, enforcer: LockEnforcer, wanted: list[Lock]) -> None:
        if self._applied:
            self._inspect(enforcer)
        if wanted == self._applied and not any(self._faults.values()) and not self._renewals.due():
            return
        enforcer.apply_locks(wanted, self._gateways, self._lease_end - time.monotonic())
        for key in {lock.key for lock in wanted} ^ {lock.key for lock in self._applied}:
            log.info("%s %s", "locked" if any(lock.key == key for lock in wanted) else "unlocked", key)
        self._applied = wanted
        if wanted:
            self._inspect(enforcer)

    def _inspect(self, enforcer: LockEnforcer) -> None:
        self._faults, drops = enforcer.inspect_locks(self._applied, self._gateways)
        gateway_of = {address: lock.gateway for lock in self._applied for address in lock.addresses}
        for drop in drops[: link.MAX_DROPS - len(self._drops)]:
            if gateway := gateway_of.get(drop.src) or gateway_of.get(drop.dst):
                self._drops.append(replace(drop, gateway=gateway))
