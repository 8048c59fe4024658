"""The addresses that a responder never blocks."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from edgeids_agent.devices import networks
from edgeids_streams.brokers.addresses import BrokerAddresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.timers import Every

REFRESH_SECONDS = 60
_RESOLVER_FILES = ("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/dnsmasq/resolv.conf")


class Protection:
    """This machine, its routers and name servers, the brokers, and whatever the operator adds."""

    def __init__(self, brokers: Iterable[tuple[str, int]], extra: Sequence[str]) -> None:
        self._brokers = BrokerAddresses(brokers)
        self._extra = extra
        self._timer = Every(REFRESH_SECONDS)
        self._look_up()

    def refresh(self) -> bool:
        """Whether `networks` was made anew."""
        is_due = self._timer.due() or self._known_brokers != self._brokers.current
        if is_due:
            self._look_up()
        return is_due

    def _look_up(self) -> None:
        self._known_brokers = self._brokers.current
        brokers = [address for address, _ in self._known_brokers]
        routers = [next_hop for _, next_hop in networks.default_routes()]
        self.networks = Networks([*networks.own_addresses(), *routers, *_name_servers(), *brokers, *self._extra])


def _name_servers() -> list[str]:
    texts = (Path(path).read_text(errors="replace") for path in _RESOLVER_FILES if Path(path).exists())
    return [found for text in texts for found in re.findall(r"^nameserver\s+([\da-fA-F.:]+)", text, re.MULTILINE)]
