"""Allow rules for this machine's traffic to its brokers: an agent that retries one looks like a bot calling home."""

from collections.abc import Sequence

from edgeids_agent.devices.networks import own_addresses
from edgeids_agent.incidents.rules import Hosts, Rule
from edgeids_streams.brokers.addresses import BrokerAddresses
from edgeids_streams.brokers.interface import BrokerSettings
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.timers import Every

REFRESH_SECONDS = 10


class OwnTraffic:
    """At boot, neither this machine's addresses nor the broker's may be known yet, and both can change."""

    def __init__(self, brokers: Sequence[BrokerSettings]) -> None:
        self._brokers = BrokerAddresses(server for broker in brokers for server in broker.servers)
        self._refresh = Every(REFRESH_SECONDS)
        self._servers: frozenset[tuple[str, int]] = frozenset()
        self._own: list[str] = []
        self._rules: list[Rule] = []

    def rules(self) -> list[Rule]:
        """The same list, until an address changes."""
        servers = self._brokers.current
        if servers == self._servers and not (servers and self._refresh.due()):
            return self._rules
        own = own_addresses()
        if (servers, own) != (self._servers, self._own):
            self._servers = servers
            self._own = own
            self._rules = [
                Rule(
                    source=Hosts(Networks(own)),
                    target=Hosts(Networks(address for address, its_port in servers if its_port == port)),
                    ports=((port, port),),
                )
                for port in {port for _, port in servers}
            ]
        return self._rules
