"""An agent on a Linux gateway with NAT, among hosts in network namespaces with no route out. It needs root."""

import socket
import time
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

from benchmarks.live import Agent
from benchmarks.measuring import peak_mb, row
from benchmarks.trickle import RATES, share_of_a_core
from tests.services.gateway import OUTSIDE, GatewayLab, inside

DEVICES = [f"10.77.0.{number}" for number in range(128, 229)]
PORTS = range(8000, 8008)  # With one, NAT would run out of source ports.
QUIET_CONNECTIONS = 500
SETTLING_SECONDS = 65  # Until the quiet connections have been reported, and the first checkpoint has saved them.
FILLING_SECONDS = 125  # The kernel keeps a closed connection for two minutes, and each listing pays for it.
SECONDS = 50


class Connections:
    """Makes real TCP connections from the devices to a server outside. Use it inside the devices' namespace."""

    def __init__(self, lab, sockets):
        lab.run("bystander", "ip route add local 10.77.0.128/25 dev eth0")
        with inside(lab, "outside"):
            self._listeners = cycle([sockets.enter_context(socket.create_server((OUTSIDE, port))) for port in PORTS])
        self._devices = cycle(DEVICES)

    def open(self):
        listener = next(self._listeners)
        client = socket.create_connection(listener.getsockname(), 10, source_address=(next(self._devices), 0))
        server, _ = listener.accept()
        client.sendall(bytes(300))
        server.recv(300, socket.MSG_WAITALL)
        server.sendall(bytes(900))
        client.recv(900, socket.MSG_WAITALL)
        return client, server

    def open_and_close(self):
        client, server = self.open()
        server.close()
        client.close()


def conntrack(_, folder):
    """Each rate is measured once the kernel's table has stopped growing."""
    row("Connections a second", "In the kernel's table", "Share of a core", "Peak MB")
    with closing(GatewayLab()) as lab, ExitStack() as stack:
        connections = Connections(lab, stack)
        agent = Agent(folder, None, "--source=conntrack://", wrapper=lab.inside("hub"))
        with inside(lab, "hub"):
            stack.enter_context(agent)
        with inside(lab, "bystander"):
            for _ in range(QUIET_CONNECTIONS):
                for end in connections.open():
                    stack.enter_context(end)
        time.sleep(SETTLING_SECONDS)
        _report(lab, agent, 0, share_of_a_core(agent.pid, 0, None, SECONDS))
        for rate in RATES:
            scored_before = _scored(lab, agent)
            with inside(lab, "bystander"):
                share_of_a_core(agent.pid, rate, connections.open_and_close, FILLING_SECONDS)
                share = share_of_a_core(agent.pid, rate, connections.open_and_close, SECONDS)
            _report(lab, agent, rate, share)
            scored = _scored(lab, agent) - scored_before
            if scored < 0.85 * rate * (FILLING_SECONDS + SECONDS):  # The latest wait for the next listing.
                raise SystemExit(f"at {rate} a second, the agent scored only {scored} flows")


def _scored(lab, agent):
    with inside(lab, "hub"):
        return agent.scored()


def _report(lab, agent, rate, share):
    with inside(lab, "hub"):
        entries = int(Path("/proc/sys/net/netfilter/nf_conntrack_count").read_text())
    row(f"{rate:,}", f"{entries:,}", f"{share:.2%}", f"{peak_mb(agent.pid):.0f}")
