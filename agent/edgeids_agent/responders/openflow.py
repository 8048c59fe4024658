"""Enforces blocks as timed OpenFlow 1.3 drop rules. It touches only rules that carry its own cookie.

This module is an os-ken application. Loaded by another manager, it takes its settings from EDGEIDS_*
variables, of which EDGEIDS_CONFIG names a TOML file.
"""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any, ClassVar

from edgeids_agent.responders.policy import Block, Gateway, Match
from edgeids_streams.records.flows import SCTP, TCP, UDP
from edgeids_streams.runtime.errors import missing_extra
from edgeids_streams.runtime.problems import log

try:
    from os_ken import cfg
    from os_ken.base import app_manager
    from os_ken.controller import controller, ofp_event  # noqa: F401  The first registers its options.
    from os_ken.controller.handler import DEAD_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
    from os_ken.ofproto import ofproto_v1_3 as ofp
except ImportError:
    raise missing_extra("sdn", "The OpenFlow responder") from None

COOKIE, ALL_BITS = 0xED6E1D5000000000, 2**64 - 1
PRIORITY = 65000
_PORT_FIELDS = {TCP: "tcp_dst", UDP: "udp_dst", SCTP: "sctp_dst"}


class Blocker(app_manager.OSKenApp):
    OFP_VERSIONS: ClassVar = [ofp.OFP_VERSION]
    driven = False  # By `edgeids respond openflow`, which runs the responder itself.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lock = threading.Lock()
        self._blocks: Sequence[Block] = []
        self._gateways: dict[str, Gateway] = {}
        self._switches: dict[Any, dict[Match, float]] = {}

    def start(self) -> None:
        super().start()
        if not self.driven:
            from edgeids_agent.cli.respond import openflow

            options = {"args": [], "standalone_mode": False, "obj": self}
            threading.Thread(target=openflow.main, kwargs=options, daemon=True).start()

    def enforce(self, blocks: Sequence[Block], gateways: dict[str, Gateway]) -> None:
        with self._lock:
            self._blocks, self._gateways = blocks, gateways
            for switch in self._switches:
                self._bring_up_to_date(switch)

    @set_ev_cls(ofp_event.EventOFPStateChange, [MAIN_DISPATCHER, DEAD_DISPATCHER])
    def _on_switch(self, event: Any) -> None:
        with self._lock:
            self._switches.pop(event.datapath, None)
            if event.state == MAIN_DISPATCHER:
                log.info("switch %016x is connected", event.datapath.id)
                _send(event.datapath, ofp.OFPFC_DELETE, None)  # Some may have been lifted while it was away.
                self._switches[event.datapath] = {}
                self._bring_up_to_date(event.datapath)

    def _bring_up_to_date(self, switch: Any) -> None:
        installed, wanted, now = self._switches[switch], dict[Match, float](), time.time()
        for block in self._blocks:
            gateway = self._gateways.get(block.gateway)
            if gateway and block.until > now and (not gateway.switches or switch.id in gateway.switches):
                wanted[block.match] = max(block.until, wanted.get(block.match, 0))
        for match in installed.keys() - wanted.keys():
            _send(switch, ofp.OFPFC_DELETE_STRICT, match)
        for match, until in wanted.items() - installed.items():
            _send(switch, ofp.OFPFC_ADD, match, min(math.ceil(until - now), 65535))
        self._switches[switch] = wanted


def _send(switch: Any, command: int, match: Match | None, seconds: int = 0) -> None:
    """A rule with no instructions drops."""
    parser, fields = switch.ofproto_parser, dict[str, Any]()
    if match:
        family, eth_type = ("ipv6", 0x86DD) if ":" in match.src else ("ipv4", 0x0800)
        fields = {
            "eth_type": eth_type,
            f"{family}_src": match.src,
            f"{family}_dst": match.dst,
            "ip_proto": match.proto,
        }
        fields[_PORT_FIELDS.get(match.proto or 0, "")] = match.port
    rule = parser.OFPFlowMod(
        switch,
        cookie=COOKIE,
        cookie_mask=ALL_BITS,
        command=command,
        hard_timeout=seconds,
        priority=PRIORITY,
        out_port=ofp.OFPP_ANY,
        out_group=ofp.OFPG_ANY,
        match=parser.OFPMatch(**{name: value for name, value in fields.items() if value is not None}),
    )
    switch.send_msg(rule)
    switch.send_msg(parser.OFPBarrierRequest(switch))


def start_controller(host: str, port: int, apps: Sequence[str], tls: dict[str, str | None]) -> Blocker:
    cfg.CONF([], default_config_files=[])
    options = {"ofp_listen_host": host, "ofp_tcp_listen_port": port, "ofp_ssl_listen_port": port, **tls}
    for name, value in options.items():
        cfg.CONF.set_override(name, value)
    Blocker.driven, manager = True, app_manager.AppManager.get_instance()
    manager.load_apps([__name__, *apps])
    # Threads that a daemon starts are daemons too, so none of os-ken's holds up the exit.
    starter = threading.Thread(target=lambda: manager.instantiate_apps(**manager.create_contexts()), daemon=True)
    starter.start()
    starter.join()
    blocker: Blocker = manager.applications[Blocker.__name__]
    return blocker
