"""Hosts in network namespaces of our own, around a switch namespace that has no route out."""

import os
import secrets
import sys

from tests.services.processes import lacking, need, run

ATTACKER, VICTIM, BYSTANDER = "10.77.0.66", "10.77.0.7", "10.77.0.8"
HOSTS = {"attacker": ATTACKER, "victim": VICTIM, "bystander": BYSTANDER}
SERVER = [sys.executable, "-m", "http.server", "8000", "--directory", os.devnull]


class Lab:
    """Each host has an eth0, whose other end is in `hub` under the host's name."""

    def __init__(self):
        need("ip", "ethtool", "nmap", "ping")
        self._tag, self._made = f"edgeids-{secrets.token_hex(3)}", []
        if run("ip", "netns", "add", f"{self._tag}-hub", check=False).returncode:
            lacking("network namespaces need root")
        self._made.append("hub")
        self.run("hub", "ip link set lo up")
        for name, address in HOSTS.items():
            run("ip", "netns", "add", f"{self._tag}-{name}")
            self._made.append(name)
            self.run("hub", f"ip link add {name} up type veth peer name eth0 netns {self._tag}-{name}")
            self.run(name, f"ip address add {address}/24 dev eth0", "ip link set eth0 up", "ethtool -K eth0 tx off")
            self.run(name, f"ip address add fd77::{address.rpartition('.')[2]}/64 dev eth0 nodad")

    def inside(self, name):
        return ["ip", "netns", "exec", f"{self._tag}-{name}"]

    def run(self, name, *commands, **options):
        return [run(*self.inside(name), *command.split(), **options) for command in commands][-1]

    def bridge(self):
        self.run("hub", "ip link add lan up type bridge", *(f"ip link set {name} master lan" for name in HOSTS))

    def reaches(self, name, address=VICTIM, seconds=0.3):
        return self.run(name, f"ping -c 1 -W {seconds} {address}", check=False).returncode == 0

    def scan(self, address=VICTIM):
        self.run(
            "attacker",
            f"nmap -n -Pn -sS --max-retries 0 --host-timeout 5s -p 1-200 {'-6 ' * (':' in address)}{address}",
        )

    def browse(self):
        fetch = f"import http.client as h\nfor n in range(6): c = h.HTTPConnection('{VICTIM}', 8000); "
        fetch += "c.request('GET', '/' + 'x' * 90 * n); c.getresponse().read()"
        run(*self.inside("bystander"), sys.executable, "-c", fetch)

    def close(self):
        for name in self._made:
            run("ip", "netns", "delete", f"{self._tag}-{name}")
