"""Devices and their habits in the words of alerts."""

from edgeids_agent.devices.device import DAY, HOUR, Device
from edgeids_agent.devices.site import Site
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.records import addresses

HABITS_IN_A_REASON = 3


def alert_details(site: Site, flow: ExampleFlow, about_victim: bool) -> dict[str, str]:
    """The device that an alert is about or, if that host is none, the one at the other end; and the domain."""
    src = addresses.pack(flow.src)
    dst = addresses.pack(flow.dst)
    subject, other = (dst, src) if about_victim else (src, dst)
    details = {"domain": site.domain_for(src, dst)}
    if device := site.device_at(subject, flow.start):
        details |= {"device": device.label, "mac": device.mac, "hostname": device.hostname}
    elif device := site.device_at(other, flow.start):
        details["device"] = device.label
    return {key: value for key, value in details.items() if value}


def duration_text(seconds: float) -> str:
    for unit, name in ((DAY, "days"), (HOUR, "h"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.0f} {name}"
    return f"{seconds:.0f} s"


def size_text(count: float) -> str:
    for unit, name in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= unit:
            return f"{count / unit:.1f} {name}"
    return f"{count:.0f} B"


def habits_text(site: Site, device: Device, until: float) -> str:
    """What the device did before, such as "for 3 days it used only example.com on TCP port 443"."""
    flows = site.profiles.table.flows
    habits = sorted(site.profiles.habits(device), key=lambda service: -flows[device.services[service]])
    used = [str(service) for service in habits if not service.inbound]
    offered = [str(service) for service in habits if service.inbound]
    period = duration_text(max(until - site.directory.table.first_seen[device.row], 0))
    shown = used or offered
    if not shown:
        return f"for {period} it used no service"
    more = f", and {len(shown) - HABITS_IN_A_REASON} more" if len(shown) > HABITS_IN_A_REASON else ""
    return f"for {period} it {'used only' if used else 'only served'} {', '.join(shown[:HABITS_IN_A_REASON])}{more}"
