"""Which device holds each address, from the lease file of dnsmasq or of ISC dhcpd."""

import re
from pathlib import Path
from typing import NamedTuple

from edgeids_streams.runtime.problems import Problems

_MAC = r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}"
_DNSMASQ = re.compile(rf"^\d+ ({_MAC}) (\S+) (\S+)", re.M | re.I)
_DHCPD = re.compile(r"^lease (\S+) \{(.*?)^\}", re.M | re.S)


class Lease(NamedTuple):
    mac: str
    hostname: str


def parse(text: str) -> dict[str, Lease]:
    found = {ip: Lease(mac.lower(), name.strip("*")) for mac, ip, name in _DNSMASQ.findall(text)}
    for ip, body in _DHCPD.findall(text):  # The file is a log: the last entry for an address holds.
        mac, name = (
            re.search(rf"hardware \w+ ({_MAC})", body, re.I),
            re.search(r'client-hostname "(.*)"', body),
        )
        if mac:
            found[ip] = Lease(mac[1].lower(), name[1] if name else "")
    return found


class Leases:
    """Remembers an address's last holder after its lease ends, to tell when another takes it."""

    def __init__(self, path: str | None, problems: Problems, known: dict[str, Lease] | None = None) -> None:
        self._path, self._problems = Path(path) if path else None, problems
        self.known = known or {}
        self._stamp: object = None

    def refresh(self) -> list[str] | None:
        """The addresses that passed to another device, or None if the file says nothing new."""
        if self._path is None:
            return None
        try:
            status = self._path.stat()
            stamp, self._stamp = self._stamp, (status.st_mtime_ns, status.st_size)
            current = parse(self._path.read_text(errors="replace")) if stamp != self._stamp else {}
        except OSError as error:
            if self._stamp != error.errno:
                self._problems.report("lease_errors", f"cannot read {self._path}: {error.strerror}")
            self._stamp = error.errno
            return None
        if current.items() <= self.known.items():
            return None
        moved = [ip for ip, lease in current.items() if self.known.get(ip, lease).mac != lease.mac]
        self.known |= current
        return moved
