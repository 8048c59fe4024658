"""A Linux gateway with NAT between network namespaces of our own. Nothing in it has a route out."""

import contextlib
import ctypes
import json
import os
from pathlib import Path

from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.records.flows import ICMPV6, Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.sources import open_source
from edgeids_streams.sources.source import SourceContext
from tests.services.network import HOSTS, Lab
from tests.services.processes import EDGEIDS, ROOT, need, run

GATEWAY, WAN_ADDRESS = "10.77.0.1", "198.18.0.1"
OUTSIDE, SILENT_OUTSIDE, PLC = "198.18.0.2", "198.18.0.3", "10.77.1.20"
SETTINGS = ROOT / "edge_config/conntrack"
CLONE_NEWNET = 0x40000000
IGMP = 2


class GatewayLab(Lab):
    """`hub` routes for the LAN's hosts: to `plc` on a second network, and through NAT to `outside`.

    `outside` refuses connections to OUTSIDE, and drops those to SILENT_OUTSIDE. IPv6 is off, so the links are silent.
    """

    def __init__(self):
        need("nft", "sysctl", "setpriv")
        super().__init__()
        self.bridge()
        self.run("hub", f"ip address add {GATEWAY}/24 dev lan", "sysctl -w net.ipv4.ip_forward=1")
        for name in HOSTS:
            self.run(name, f"ip route add default via {GATEWAY}")
        self._add_network("outside", WAN_ADDRESS, OUTSIDE)
        self._add_network("plc", "10.77.1.1", PLC)
        self.run("plc", "ip route add default via 10.77.1.1")
        self.run("outside", f"ip address add {SILENT_OUTSIDE}/24 dev eth0")
        for name in self._made:
            self.run(name, "sysctl -w net.ipv6.conf.all.disable_ipv6=1")
        self._add_rule("outside", "filter hook input priority 0", f"ip daddr {SILENT_OUTSIDE} drop")
        self._add_rule("hub", "nat hook postrouting priority 100", "oifname outside masquerade")
        self.run("hub", f"sysctl -p {SETTINGS}/sysctl.conf")

    def _add_network(self, name, gateway, address):
        run("ip", "netns", "add", f"{self._tag}-{name}")
        self._made.append(name)
        self.run("hub", f"ip link add {name} up type veth peer name eth0 netns {self._tag}-{name}")
        self.run("hub", f"ip address add {gateway}/24 dev {name}")
        self.run(name, f"ip address add {address}/24 dev eth0", "ip link set eth0 up", "ip link set lo up")

    def _add_rule(self, name, hook, rule):
        run(*self.inside(name), "nft", "-f", "-", input=f"table ip lab {{\nchain lab {{\ntype {hook}\n{rule}\n}}\n}}\n")


@contextlib.contextmanager
def inside(lab, name):
    """Sockets and threads that are made meanwhile belong to that namespace."""

    def enter(file):
        assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0

    with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", lab.inside(name)[-1]).open() as other:
        enter(other)
        try:
            yield
        finally:
            enter(home)


class Watcher:
    """A source in the hub, and what it has delivered."""

    def __init__(self, lab, url, state=None, start=True):
        self.problems = Problems()
        self._inbox = Inbox()
        self._batches = []
        with inside(lab, "hub"):
            self.source = open_source(url, SourceContext("gw", InputSpec(), self._inbox, self.problems), state)
            if start:
                self.source.start()

    def _delivered(self, batch_type):
        self._batches += [delivery.content for delivery in self._inbox.take(0)]
        return [batch for batch in self._batches if isinstance(batch, batch_type)]

    def flows(self):
        """Without the multicast reports that a new interface sends."""
        flows = Flows.join([Flows.empty(), *self._delivered(Flows)])
        return flows[(flows.proto != IGMP) & (flows.proto != ICMPV6)]

    def names(self):
        return Names.join([Names(), *self._delivered(Names)])

    def stop(self):
        self._inbox.close()
        self.source.stop()
        return self


def only_with(*capabilities):
    """The start of a command that has those capabilities and no others."""
    return ["setpriv", "--bounding-set=" + ",".join(["-all", *(f"+{name}" for name in capabilities)])]


def agent_command(folder, *sources):
    command = [*EDGEIDS, "agent", "--output", folder / "eve.json", "--state-dir", folder / "state", "--metrics", "off"]
    return command + [f"--source={source}" for source in sources]


def alerts_in(folder):
    """The alerts that the agent of `agent_command` has written whole."""
    path = folder / "eve.json"
    return [json.loads(line) for line in path.read_text().split(os.linesep)[:-1]] if path.exists() else []
