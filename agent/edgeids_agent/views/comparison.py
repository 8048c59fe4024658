"""Sets what a device did in an incident beside what it normally does."""

from dataclasses import dataclass

from edgeids_agent.devices.device import ANY_ADDRESS
from edgeids_streams.protocol.alert import Alert
from edgeids_streams.protocol.devices import ANY_HIGH_PORT, DeviceSummary, ServiceSummary, Surroundings
from edgeids_streams.records.domains import registered_domain
from edgeids_streams.records.flows import PORT_PROTOCOLS


@dataclass(frozen=True)
class Comparison:
    own: ServiceSummary | None  # The entry in the device's profile that the incident's flow belongs to.
    habits: list[ServiceSummary]
    others: list[ServiceSummary] | None  # Its other conversations around that time, if the agent sent them.


def compare(alert: Alert, device: DeviceSummary, around: Surroundings | None) -> Comparison:
    candidates = [*device.services, *(around.services if around else ())]
    own = next((service for service in candidates if _is_of_incident(service, alert, device)), None)
    others = None
    if around:
        others = [service for service in around.services if not _is_of_incident(service, alert, device)]
    return Comparison(
        own=own if alert.one_target and alert.one_port else None,
        habits=[service for service in device.services if service.state in ("habit", "accepted")],
        others=others,
    )


def _is_of_incident(service: ServiceSummary, alert: Alert, device: DeviceSummary) -> bool:
    flow = alert.flow
    if flow is None or service.protocol != flow.proto:
        return False
    port = flow.dport if flow.proto in PORT_PROTOCOLS else 0
    if service.inbound:  # An alert about something that the device serves may have either end as its source.
        return service.port == (port if flow.dst in device.addresses else flow.sport)
    if flow.dst in device.addresses:
        return False
    # A scan has many targets or ports, and the alert names only its latest.
    on_its_port = service.port in (port, ANY_HIGH_PORT) or (service.is_change and not alert.one_port)
    destinations = (flow.dst, alert.domain and registered_domain(alert.domain), ANY_ADDRESS)
    return on_its_port and (service.destination in destinations or (service.is_change and not alert.one_target))
