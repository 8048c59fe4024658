"""One connected OpenFlow 1.3 switch. Only rules that carry our own cookies are ever changed."""

import math
import threading
import time
from collections.abc import Mapping
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp

from edgeids_agent.responders import lock_rules
from edgeids_agent.responders.blocks import Match
from edgeids_agent.responders.enforcer import newly_dropped
from edgeids_streams.records import addresses

BLOCK_COOKIE = 0xED6E1D5000000000
FORWARDING_COOKIE = BLOCK_COOKIE + 1
LOCK_COOKIE = BLOCK_COOKIE + 2
_WHOLE_COOKIE = 2**64 - 1
_OUR_COOKIES = _WHOLE_COOKIE - 0xFFFFFFFF
BLOCK_PRIORITY = 65000  # A rule that names a protocol has one more, so that it counts its own packets.
MAX_TIMEOUT_SECONDS = 65535
REPLY_SECONDS = 2
_PORT_FIELDS = {protocol: f"{name}_dst" for protocol, name in lock_rules.TRANSPORTS.items()}


class Switch:
    """One thread sends, and os-ken's thread hands in the replies."""

    def __init__(self, datapath: Any) -> None:
        self.id: int = datapath.id
        self.last_error = ""
        self.forwards: bool | None = None  # Whether it has our forwarding rule. None until that is decided.
        self._datapath = datapath
        self._parser = datapath.ofproto_parser
        self._installed: dict[Match, float] = {}
        self._counters: dict[Match, int] = {}
        self._lock_rules: set[lock_rules.Rule] | None = None  # None while it may hold an earlier run's.
        self._request: Any = None
        self._reply: list[Any] = []
        self._replied = threading.Event()

    def __str__(self) -> str:
        return f"switch {self.id:016x}"

    def install(self, wanted: Mapping[Match, float]) -> None:
        """Takes the time at which each drop rule is to end. A rule with no instructions drops."""
        for match in self._installed.keys() - wanted.keys():
            self._change_block(ofp.OFPFC_DELETE_STRICT, match)
        for match, until in wanted.items() - self._installed.items():
            seconds = min(max(math.ceil(until - time.time()), 1), MAX_TIMEOUT_SECONDS)
            self._change_block(ofp.OFPFC_ADD, match, hard_timeout=seconds)
        self._installed = dict(wanted)

    def install_locks(self, wanted: set[lock_rules.Rule], seconds: float) -> None:
        """Only the rules in table 0 expire. They come last and go first, so no packet meets half of a lock."""
        if self._lock_rules is None:
            self._change(ofp.OFPFC_DELETE, LOCK_COOKIE, table_id=ofp.OFPTT_ALL)
        installed = self._lock_rules or set()
        if wanted and not installed:
            self._datapath.send_msg(lock_rules.meter(self._datapath, ofp.OFPMC_DELETE))
            self._datapath.send_msg(lock_rules.meter(self._datapath, ofp.OFPMC_ADD))
        detours = {rule for rule in wanted if rule.table == 0}
        for rule in sorted(wanted - installed - detours, key=lambda rule: -rule.priority):
            self._change_lock_rule(ofp.OFPFC_ADD, rule)
        for rule in detours:
            self._change_lock_rule(ofp.OFPFC_ADD, rule, hard_timeout=max(math.ceil(seconds), 1))
        for rule in sorted(installed - wanted, key=lambda rule: (rule.table, rule.priority)):
            self._change_lock_rule(ofp.OFPFC_DELETE_STRICT, rule)
        self._lock_rules = wanted

    def why_locks_are_missing(self) -> str:
        """Nothing if it has every rule that it was given. Otherwise the next `install_locks` begins afresh."""
        rules = self._read_rules(LOCK_COOKIE, _WHOLE_COOKIE)
        if rules is None:
            return f"{self} does not answer"
        if self._lock_rules is not None and len(rules) == len(self._lock_rules):
            return ""
        self._lock_rules = None
        return self.lacks_rule()

    def lacks_rule(self) -> str:
        return f"{self} has no such rule" + (f"; its last error: {self.last_error}" if self.last_error else "")

    def forward_normally(self) -> None:
        """Adds the lowest rule, which hands packets to the switch's own MAC learning."""
        action = self._parser.OFPActionOutput(ofp.OFPP_NORMAL)
        instruction = self._parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, [action])
        self._change(ofp.OFPFC_ADD, FORWARDING_COOKIE, priority=0, instructions=[instruction])

    def read_blocks(self) -> dict[Match, int] | None:
        """The drop rules that it really has, each with its packets since the last call. None if it does not say."""
        rules = self._read_rules(BLOCK_COOKIE, _WHOLE_COOKIE)
        if rules is None:
            return None
        counters = {_match(rule.match): rule.packet_count for rule in rules}
        # The next `install` adds what has gone, and deletes what an earlier connection left.
        self._installed = {match: self._installed.get(match, 0) for match in counters}
        dropped = newly_dropped(counters, self._counters)
        self._counters = counters
        return dropped

    def has_forwarding_rule(self) -> bool:
        return bool(self._read_rules(FORWARDING_COOKIE, _WHOLE_COOKIE))

    def read_other_rules(self) -> list[Any] | None:
        rules = self._read_rules(0, 0)
        return None if rules is None else [rule for rule in rules if rule.cookie & _OUR_COOKIES != BLOCK_COOKIE]

    def take_reply(self, message: Any) -> None:
        if self._request and message.xid == self._request.xid:
            self._reply += message.body
            if not message.flags & ofp.OFPMPF_REPLY_MORE:
                self._replied.set()

    def _read_rules(self, cookie: int, cookie_mask: int) -> list[Any] | None:
        request = self._parser.OFPFlowStatsRequest(self._datapath, cookie=cookie, cookie_mask=cookie_mask)
        self._datapath.set_xid(request)
        self._request = request
        self._reply = []
        self._replied.clear()
        self._datapath.send_msg(request)
        return self._reply if self._replied.wait(REPLY_SECONDS) else None

    def _change_block(self, command: int, match: Match, **fields: Any) -> None:
        priority = BLOCK_PRIORITY if match.proto is None else BLOCK_PRIORITY + 1
        self._change(command, BLOCK_COOKIE, priority=priority, match=self._parser.OFPMatch(**_fields(match)), **fields)

    def _change_lock_rule(self, command: int, rule: lock_rules.Rule, **fields: Any) -> None:
        match = self._parser.OFPMatch(**dict(rule.match))
        instructions = lock_rules.instructions(rule.action) if command == ofp.OFPFC_ADD else []
        place = {"table_id": rule.table, "priority": rule.priority}
        self._change(command, LOCK_COOKIE, match=match, instructions=instructions, **place, **fields)

    def _change(self, command: int, cookie: int, **fields: Any) -> None:
        change = self._parser.OFPFlowMod(
            self._datapath,
            cookie=cookie,
            cookie_mask=_WHOLE_COOKIE,
            command=command,
            out_port=ofp.OFPP_ANY,
            out_group=ofp.OFPG_ANY,
            **fields,
        )
        self._datapath.send_msg(change)
        self._datapath.send_msg(self._parser.OFPBarrierRequest(self._datapath))


def _fields(match: Match) -> dict[str, Any]:
    family = "ipv6" if match.is_ipv6 else "ipv4"
    fields = {
        "eth_type": lock_rules.ETHERTYPES[6 if match.is_ipv6 else 4],
        f"{family}_src": match.src,
        f"{family}_dst": match.dst,
        "ip_proto": match.proto,
    }
    if match.proto in _PORT_FIELDS:
        fields[_PORT_FIELDS[match.proto]] = match.port
    return {name: value for name, value in fields.items() if value is not None}


def _match(fields: Any) -> Match:
    family = "ipv6" if fields["eth_type"] == lock_rules.ETHERTYPES[6] else "ipv4"
    dst = fields.get(f"{family}_dst")
    protocol = fields.get("ip_proto")
    return Match(
        src=addresses.canonical(fields[f"{family}_src"]),
        dst=addresses.canonical(dst) if dst else None,
        proto=protocol,
        port=fields.get(_PORT_FIELDS.get(protocol)),
    )
