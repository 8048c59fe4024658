"""Which device holds each address, from the lease file of dnsmasq, ISC dhcpd or Kea."""

import contextlib
import csv
import errno
import re
from pathlib import Path
from typing import NamedTuple

from edgeids_streams.records import addresses
from edgeids_streams.runtime.problems import Problems

_MAC = r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}"
_DNSMASQ = re.compile(rf"^\d+[ \t]+({_MAC})[ \t]+(\S+)[ \t]+(\S+)", re.M | re.I)
_DHCPD = re.compile(r"^lease (\S+) \{([^{}]*)\}", re.M)
_DHCPD_UID = re.compile(r'^\s*uid ".*', re.M)  # Its raw bytes may include a brace.
_KEA_HEADER = "address,"
_KEA_ASSIGNED = "0"
# Kea's clean-up moves older leases into these files, beside the one that it appends to.
_KEA_EARLIER_FILES = (".2", ".1")


class Lease(NamedTuple):
    mac: str
    hostname: str


def parse(text: str) -> dict[str, Lease]:
    """The files of dhcpd and Kea are logs, in which the last entry for an address holds."""
    entries = _kea_entries(text) if text.lstrip().startswith(_KEA_HEADER) else _isc_and_dnsmasq_entries(text)
    leases = {}
    for address, mac, hostname in entries:
        with contextlib.suppress(ValueError):
            leases[addresses.canonical(address)] = Lease(mac.lower(), hostname)
    return leases


def _isc_and_dnsmasq_entries(text: str) -> list[tuple[str, str, str]]:
    entries = [(address, mac, name.strip("*")) for mac, address, name in _DNSMASQ.findall(text)]
    for address, body in _DHCPD.findall(_DHCPD_UID.sub("", text)):
        mac = re.search(rf"hardware \w+ ({_MAC})", body, re.I)
        name = re.search(r'client-hostname "(.*)"', body)
        if mac:
            entries.append((address, mac[1], name[1] if name else ""))
    return entries


def _kea_entries(text: str) -> list[tuple[str, str, str]]:
    """Kea quotes nothing, and writes a comma in a name as `&#x2c`."""
    lines = [line for line in text.strip().split("\n") if len(line) < csv.field_size_limit()]
    rows = csv.DictReader((line.replace("\r", "") for line in lines), restval="", quoting=csv.QUOTE_NONE)
    return [
        (row["address"], row["hwaddr"], row.get("hostname", "").replace("&#x2c", ",").rstrip("."))
        for row in rows
        if re.fullmatch(_MAC, row.get("hwaddr", ""), re.I)
        and row.get("state", _KEA_ASSIGNED) == _KEA_ASSIGNED
        and row.get("valid_lifetime") != "0"
    ]


def read_leases(path: Path) -> dict[str, Lease]:
    text = path.read_text("utf-8-sig", errors="replace")
    leases: dict[str, Lease] = {}
    for suffix in _KEA_EARLIER_FILES if text.startswith(_KEA_HEADER) else ():
        with contextlib.suppress(FileNotFoundError):
            leases |= parse(Path(f"{path}{suffix}").read_text(errors="replace"))
    leases |= parse(text)
    is_known_format = text.startswith(_KEA_HEADER) or "duid " in text  # These may well have no lease at present.
    if not leases and not is_known_format and re.search(_MAC, text, re.I):
        raise OSError(errno.EINVAL, "it has MACs, but no lease as dnsmasq, ISC dhcpd or Kea writes one")
    return leases


class Leases:
    """Remembers an address's last holder after its lease ends, to tell when another takes it."""

    def __init__(self, path: str | None, problems: Problems, known: dict[str, Lease] | None = None) -> None:
        self._path = Path(path) if path else None
        self._problems = problems
        self.known = known or {}
        self._stamp: object = None

    def refresh(self) -> list[str] | None:
        """The addresses that passed to another device, or None if the file says nothing new."""
        if self._path is None:
            return None
        try:
            status = self._path.stat()
            stamp = (status.st_mtime_ns, status.st_size)
            current = read_leases(self._path) if stamp != self._stamp else {}
            self._stamp = stamp
        except OSError as error:
            if self._stamp != error.errno:
                self._problems.report("lease_errors", f"cannot read {self._path}: {error.strerror}")
            self._stamp = error.errno
            return None
        if current.items() <= self.known.items():
            return None
        moved = [address for address, lease in current.items() if self.known.get(address, lease).mac != lease.mac]
        self.known |= current
        return moved
