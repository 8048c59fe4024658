"""The kernel settings that reading conntrack depends on."""

import socket
from pathlib import Path

import numpy as np

from edgeids_streams.records.flows import ICMP, ICMPV6, SCTP, TCP, UDP

SYSCTL_FOLDER = Path("/proc/sys/net/netfilter")
ACCOUNTING = "nf_conntrack_acct"
EVENTS = "nf_conntrack_events"
TIMESTAMPS = "nf_conntrack_timestamp"
NOT_LOADED = "the nf_conntrack module is not loaded; run `modprobe nf_conntrack`"
NOT_TRACKING = "no firewall rule makes the kernel track connections; load edge_config/conntrack/edgeids.nft"

_PROTOCOLS = {TCP: "tcp", UDP: "udp", ICMP: "icmp", ICMPV6: "icmpv6", SCTP: "sctp"}


class KernelSettings:
    def __init__(self, folder: Path = SYSCTL_FOLDER) -> None:
        self._folder = folder

    def is_loaded(self) -> bool:
        return (self._folder / "nf_conntrack_count").exists()

    def entry_count(self) -> int:
        return self._value("nf_conntrack_count")

    def advice(self, *names: str) -> str:
        """How to turn on those of the named settings that are off, or nothing if all are on."""
        absent = [name for name in names if not (self._folder / name).exists()]
        off = [f"net.netfilter.{name}=1" for name in names if name not in absent and not self._value(name)]
        advice = [f"this kernel was built without {name}" for name in absent]
        if off:
            advice.append(f"run `sysctl -w {' '.join(off)}`, and keep it with edge_config/conntrack/sysctl.conf")
        return "; ".join(advice)

    def is_tracking(self) -> bool:
        """The kernel tracks nothing until a rule asks for it. A datagram to ourselves shows whether one does."""
        if self.entry_count():
            return True
        try:
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", 0))
                probe.sendto(b"", probe.getsockname())
        except OSError:  # With loopback down or closed, there is no telling.
            return True
        return self.entry_count() > 0

    def timeouts(self) -> dict[int, np.ndarray]:
        """For each protocol, the timeouts in rising order to which a packet can reset a connection."""
        return {
            proto: np.unique([self._value(path.name) for path in self._folder.glob(f"nf_conntrack_{name}_timeout*")])
            for proto, name in _PROTOCOLS.items()
        }

    def _value(self, name: str) -> int:
        return int((self._folder / name).read_bytes())
