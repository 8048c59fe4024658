"""Enforces blocks and locks as timed OpenFlow 1.3 rules.

This module is an os-ken application. Loaded by another manager, it takes its settings from EDGEIDS_*
variables, of which EDGEIDS_CONFIG names a TOML file.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from edgeids_agent.locks.link import MAX_DROPS, Drop, Lock
from edgeids_agent.responders.blocks import Block, rule_ends
from edgeids_agent.responders.enforcer import Inspection
from edgeids_agent.responders.forwarding import local_bridge, reason_to_leave_alone
from edgeids_agent.responders.gateways import Gateway
from edgeids_agent.responders.responder import Responder
from edgeids_agent.responders.settings import settings_from_environment
from edgeids_streams.runtime.errors import UserError, missing_extra
from edgeids_streams.runtime.problems import log

try:
    from os_ken import cfg
    from os_ken.base import app_manager
    from os_ken.controller import controller, ofp_event  # noqa: F401  The first registers its options.
    from os_ken.controller.handler import DEAD_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
    from os_ken.ofproto import ofproto_v1_3 as ofp

    from edgeids_agent.responders import lock_rules
    from edgeids_agent.responders.switch import LOCK_COOKIE, Switch
except ImportError:
    raise missing_extra("sdn", "The OpenFlow responder") from None

CHECK_SECONDS = 5  # Between checks that each switch still has the forwarding rule that it needs.
OTHER_CONTROLLER_SECONDS = 1  # For a remote switch's other controller to add its rules first.


class Blocker(app_manager.OSKenApp):
    OFP_VERSIONS: ClassVar = [ofp.OFP_VERSION]
    kind = "openflow"
    shields_own_services = False
    started_by_command = False  # `edgeids respond openflow` runs the responder itself.
    forwarding = "auto"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sending = threading.Lock()  # Event handlers never take it, since its holder waits for their replies.
        self._switch_connected = threading.Event()
        self._switches: dict[Any, Switch] = {}
        self._blocks: list[Block] = []
        self._drops: deque[Drop] = deque(maxlen=MAX_DROPS)
        self._gateways: Mapping[str, Gateway] = {}

    def start(self) -> None:
        super().start()
        threading.Thread(target=self._tend_switches, daemon=True).start()
        if not self.started_by_command:
            threading.Thread(target=self._run_responder, daemon=True).start()

    def _run_responder(self) -> None:
        try:
            Responder(settings_from_environment(), self).run(lambda: not self.is_active)
        except UserError as error:
            log.error("nothing will be blocked: %s", error)

    def apply(self, blocks: list[Block], gateways: Mapping[str, Gateway]) -> None:
        with self._sending:
            self._blocks = blocks
            self._gateways = gateways
            for switch in list(self._switches.values()):
                self._install(switch)

    def inspect(self, blocks: list[Block], gateways: Mapping[str, Gateway]) -> Inspection:
        with self._sending:
            found = {switch: switch.read_blocks() for switch in list(self._switches.values())}
        dropped: Counter[Any] = Counter()
        for rules in found.values():
            dropped.update(rules or {})
        causes = {}
        for block in blocks:
            faults = {switch: _block_fault(block, switch, rules) for switch, rules in found.items()}
            causes[block] = _why_missing(gateways.get(block.gateway), faults)
        return Inspection({block: cause for block, cause in causes.items() if cause}, dropped)

    def apply_locks(self, locks: list[Lock], gateways: Mapping[str, Gateway], seconds: float) -> None:
        with self._sending:
            for switch in list(self._switches.values()):
                own = [lock for lock in locks if gateways[lock.gateway].has_switch(switch.id)]
                switch.install_locks(lock_rules.rules_for(own), seconds)

    def inspect_locks(self, locks: list[Lock], gateways: Mapping[str, Gateway]) -> tuple[dict[str, str], list[Drop]]:
        with self._sending:
            faults = {switch: switch.why_locks_are_missing() for switch in list(self._switches.values())}
        drops = dict.fromkeys(self._drops.popleft() for _ in range(len(self._drops)))
        return {lock.key: _why_missing(gateways[lock.gateway], faults) for lock in locks}, list(drops)

    def _install(self, switch: Switch) -> None:
        gateways = {name for name, gateway in self._gateways.items() if gateway.has_switch(switch.id)}
        now = time.time()
        switch.install(rule_ends([block for block in self._blocks if block.gateway in gateways and block.until > now]))

    def _tend_switches(self) -> None:
        """Brings each new switch up to date, and keeps the forwarding rules that we added in place."""
        while self.is_active:
            self._switch_connected.wait(CHECK_SECONDS)
            self._switch_connected.clear()
            for switch in list(self._switches.values()):
                with self._sending:
                    if switch.forwards is None:
                        switch.read_blocks()
                        self._install(switch)
                    elif switch.forwards and not switch.has_forwarding_rule():
                        switch.forwards = None
                if switch.forwards is None:
                    switch.forwards = self._keep_forwarding(switch)

    def _keep_forwarding(self, switch: Switch) -> bool | None:
        """Whether it was given a forwarding rule, or None if it did not answer."""
        if self.forwarding == "off" or (self.forwarding == "auto" and self._has_other_applications()):
            return False
        bridge = local_bridge(switch.id)
        if bridge is None:
            time.sleep(OTHER_CONTROLLER_SECONDS)
        with self._sending:
            rules = switch.read_other_rules()
            if rules is None:
                return None
            has_table_miss = any(rule.table_id == rule.priority == 0 and not rule.match.items() for rule in rules)
            reason = reason_to_leave_alone(bridge, len(rules), has_table_miss)
            if reason and (self.forwarding == "auto" or has_table_miss):
                log.info("%s gets no forwarding rule: %s", switch, reason)
                if not rules:
                    log.warning("%s has no rules, so it drops everything; `--forwarding on` adds one", switch)
                return False
            switch.forward_normally()
        log.info("%s goes on forwarding as an ordinary switch", switch)
        return True

    def _has_other_applications(self) -> bool:
        """They may be the switch's real controller."""
        applications = app_manager.AppManager.get_instance().applications.values()
        return any(app is not self and not type(app).__module__.startswith("os_ken.controller") for app in applications)

    @set_ev_cls(ofp_event.EventOFPStateChange, [MAIN_DISPATCHER, DEAD_DISPATCHER])
    def _on_state_change(self, event: Any) -> None:
        if event.state == MAIN_DISPATCHER:
            self._switches[event.datapath] = Switch(event.datapath)
            log.info("%s is connected", self._switches[event.datapath])
            self._switch_connected.set()
        elif switch := self._switches.pop(event.datapath, None):
            log.warning("%s has disconnected", switch)

    @set_ev_cls(ofp_event.EventOFPFlowStatsReply, MAIN_DISPATCHER)
    def _on_rules(self, event: Any) -> None:
        if switch := self._switches.get(event.msg.datapath):
            switch.take_reply(event.msg)

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def _on_packet(self, event: Any) -> None:
        if event.msg.cookie == LOCK_COOKIE and (drop := lock_rules.drop_in(event.msg.data)):
            self._drops.append(drop)

    @set_ev_cls(ofp_event.EventOFPErrorMsg, MAIN_DISPATCHER)
    def _on_error(self, event: Any) -> None:
        if switch := self._switches.get(event.msg.datapath):
            switch.last_error = ofp.ofp_error_code_to_str(event.msg.type, event.msg.code)


def _why_missing(gateway: Gateway | None, faults: Mapping[Switch, str]) -> str:
    """Takes each connected switch's own fault, if any. Empty if a rule is on all of its gateway's switches."""
    if gateway is None:
        return "its gateway is no longer one to obey"
    switches = [switch for switch in faults if gateway.has_switch(switch.id)]
    if absent := gateway.switches - {switch.id for switch in switches}:
        return f"switch {min(absent):016x} is not connected"
    return max((faults[switch] for switch in switches), default="no switch is connected")


def _block_fault(block: Block, switch: Switch, rules: Mapping[Any, int] | None) -> str:
    if rules is None:
        return f"{switch} does not answer"
    return "" if block.rules <= rules.keys() else switch.lacks_rule()


def start_controller(host: str, port: int, apps: Sequence[str], tls: dict[str, str | None], forwarding: str) -> Blocker:
    cfg.CONF([], default_config_files=[])
    options = {"ofp_listen_host": host, "ofp_tcp_listen_port": port, "ofp_ssl_listen_port": port, **tls}
    for name, value in options.items():
        cfg.CONF.set_override(name, value)
    Blocker.started_by_command = True
    Blocker.forwarding = forwarding
    manager = app_manager.AppManager.get_instance()
    manager.load_apps([__name__, *apps])
    # Threads that a daemon starts are daemons too, so none of os-ken's holds up the exit.
    starter = threading.Thread(target=lambda: manager.instantiate_apps(**manager.create_contexts()), daemon=True)
    starter.start()
    starter.join()
    blocker: Blocker = manager.applications[Blocker.__name__]
    return blocker
