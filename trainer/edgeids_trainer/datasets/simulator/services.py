"""The harmless traffic that nearly every device has: names, time, discovery and its cloud."""

import numpy as np

from edgeids_streams.records.flows import ICMP, TCP, UDP, State
from edgeids_trainer.datasets.simulator import ports
from edgeids_trainer.datasets.simulator.traffic import Traffic

_DHCP_SERVER = 67
_DHCP_CLIENT = 68
_DISCOVERY_PORTS = (_DHCP_SERVER, 137, 138, 1900, 5353, 5355, 3702)
_ICMP_NOTICES = (3, 11)
_ICMPV6_NOTICES = (1, 135, 136)


def dns_lookups(sim: Traffic, host: np.ndarray) -> None:
    """DNS to a resolver or two, which are sometimes down."""
    servers = sim.lan_or_wan(0.5, sim.integer(1, 3))
    base = sim.every(sim.log_uniform(1, 900), sim.pick([0.02, 0.5, 1.2]), limit=250)
    times = np.concatenate([base + sim.log_uniform(1e-4, 0.05) * at for at in range(sim.pick([1, 2, 2, 4]))])
    lost = (times > sim.moment()) & sim.chance(0.2) | sim.mask(len(times), sim.log_uniform(0.001, 0.2))
    count = int((~lost).sum())
    up, down = sim.sizes(count, sim.pick([0.0, 0.3]), (30, 55), (50, 300))
    seconds = sim.log_uniform(5e-4, 0.2, count)
    turns = sim.integer(1, 2)
    sim.answered(times[~lost], host, sim.sample(servers, count), ports.DNS, up, down, seconds, proto=UDP, turns=turns)
    silent = sim.sample(servers, len(times) - count)
    sim.one_way(times[lost], host, silent, ports.DNS, sim.integer(1, 4), 67, sim.pick([0, 5, 10]))


def dns_forwarder(sim: Traffic, host: np.ndarray) -> None:
    """A whole office's DNS from one address, or a hub's reverse look-up of every address on its network."""
    gap = sim.log_uniform(0.025, 0.3) if sim.chance(0.6) else sim.log_uniform(5e-4, 0.025)
    times = sim.burst(sim.moment(), int(150 / gap) if gap >= 0.025 else sim.integer(250, 1100), gap)
    count = len(times)
    sizes = sim.vary(42, 0.2, count), sim.vary(110, 0.5, count), sim.log_uniform(5e-4, 0.2, count)
    sim.answered(times, host, sim.lan_or_wan(), ports.DNS, *sizes, proto=UDP)


def telemetry(sim: Traffic, host: np.ndarray) -> None:
    """Syslog, metrics and flow exports to a collector that never answers, or a tunnel to a peer that is off."""
    gap = sim.log_uniform(0.15, 300)
    times = sim.every(gap, sim.pick([0.01, 0.5, 1.2]), limit=1200 if gap < 1 else 350)
    packets = sim.pick([1, 1, int(sim.log_uniform(2, 60))])
    size = sim.vary(sim.log_uniform(50, 1300), sim.pick([0, 0.3]), len(times))
    socket = {"sport": sim.odd_port()} if packets > 1 else {}
    port = sim.pick([514, 162, 51820, sim.odd_port(), sim.odd_port()])
    seconds = sim.log_uniform(0.01, 60) if packets > 1 else 0
    sim.one_way(times, host, sim.lan_or_wan(), port, packets, size, seconds, **socket)


def time_pool(sim: Traffic, host: np.ndarray) -> None:
    """NTP to a pool in which many servers are dead."""
    gap = sim.pick([2, 16, 64, 64, 128, 300, 1024])
    dead_share = sim.pick([0, 0.1, 0.5, 1])
    socket = {"sport": ports.NTP} if sim.chance(0.5) else {}
    for server in sim.wan(int(sim.log_uniform(1, 40))):
        times = sim.every(gap, 0.03, sim.moment(0.6), limit=int(sim.log_uniform(3, 80)))
        if sim.chance(dead_share):
            sim.one_way(times, host, server, ports.NTP, 1, 76, 0, **socket)
        else:
            sim.answered(times, host, server, ports.NTP, 48, 48, sim.log_uniform(0.001, 0.2), proto=UDP, **socket)


def cloud_calls(sim: Traffic, times: np.ndarray, host: np.ndarray, servers: np.ndarray, port: int) -> None:
    ranges = ((500, 4000), (300, 8000)) if port == ports.HTTPS else ((80, 1500), (100, 3000))
    up, down = sim.sizes(len(times), sim.pick([0.0, 0.02, 0.1, 0.6]), *ranges)
    seconds = sim.vary(sim.log_uniform(0.03, 60), 0.3, len(times))
    sim.answered(times, host, sim.sample(servers, len(times)), port, up, down, seconds, turns=sim.integer(1, 6))


def cloud_polling(sim: Traffic, host: np.ndarray) -> None:
    """On a usual port at any pace, or slowly on any port."""
    usual_port = sim.chance(0.9)
    gap = sim.log_uniform(1, 1800) if usual_port else sim.log_uniform(420, 3600)
    times = sim.every(gap, sim.pick([0.005, 0.05, 0.4]), sim.moment() if sim.chance(0.25) else None)
    port = sim.pick(ports.CLOUD) if usual_port else sim.odd_port()
    cloud_calls(sim, times, host, sim.wan(sim.pick([1, 1, 2, 8])), port)


def keep_alive(sim: Traffic, host: np.ndarray) -> None:
    """A connection that lives for hours: whole, or in the pieces that an idle timeout makes of it."""
    proto = TCP if sim.chance(0.7) else UDP
    port = sim.pick([*ports.CLOUD, sim.odd_port()]) if proto == TCP else sim.odd_port()
    if sim.chance(0.5):
        times = sim.every(sim.log_uniform(60 if proto == UDP else 120, 1800))
        packets = sim.integer(1, 4)
        reply = {"dst_packets": max(packets - 1, 1), "dst_bytes": packets * sim.log_uniform(40, 200)}
        shape = packets, sim.log_uniform(41, 200), sim.log_uniform(0.01, 20)
        sim.one_way(
            times, host, sim.wan(), port, *shape, proto=proto, sport=sim.odd_port(), state=State.PARTIAL, **reply
        )
    else:
        seconds = sim.log_uniform(600, 30000)
        turns = seconds / sim.log_uniform(5, 120)
        sizes = turns * sim.log_uniform(2, 200), turns * sim.log_uniform(2, 200), seconds
        sim.answered(sim.every(seconds, 0.3), host, sim.wan(), port, *sizes, proto=proto, turns=turns)


def udp_check_ins(sim: Traffic, host: np.ndarray) -> None:
    """STUN, SIP, CoAP, cameras and VPNs keep a way through NAT open with small datagrams on a beat."""
    port = sim.pick([3478, 5060, 4500, sim.integer(1024, 65000), sim.integer(1024, 65000)])
    times = sim.every(sim.log_uniform(1, 300), sim.pick([0.01, 0.1, 0.5]), sim.moment(0.7), 250)
    servers = sim.sample(sim.wan(sim.pick([1, 1, 2, 5, 20])), len(times))
    turns = sim.integer(1, 4)
    seconds = sim.log_uniform(0.005, 0.3) if turns == 1 else sim.log_uniform(1, 60)
    up, down = sim.sizes(len(times), sim.pick([0, 0.02, 0.3]), (4, 600), (4, 600))
    sim.answered(times, host, servers, port, turns * up, turns * down, seconds, proto=UDP, turns=turns)


def discovery(sim: Traffic, host: np.ndarray) -> None:
    """DHCP, mDNS, SSDP and vendors' own broadcasts, and ICMP's notices."""
    for _ in range(sim.integer(1, 4)):
        port = sim.pick([*_DISCOVERY_PORTS, sim.odd_port()])
        packets = int(sim.log_uniform(1, 50))
        times = sim.every(sim.log_uniform(1, 900), sim.pick([0.02, 1.0]), limit=150)
        socket = {"sport": port} if sim.chance(0.5) else {}
        seconds = (packets - 1) * sim.log_uniform(0.01, 8)
        sim.one_way(times, host, sim.multicast(), port, packets, sim.log_uniform(60, 500), seconds, **socket)
    if sim.chance(0.4):
        times = sim.burst(sim.moment(), sim.integer(5, 200), sim.log_uniform(0.1, 100))
        packets = sim.integer(1, 5)
        others = sim.sample(sim.lan_or_wan(0.5, int(sim.log_uniform(1, 100))), len(times))
        icmp_type = sim.pick(_ICMPV6_NOTICES if sim.v6 else _ICMP_NOTICES)
        sim.one_way(times, host, others, 0, packets, sim.log_uniform(56, 200), packets - 1, proto=ICMP, sport=icmp_type)


def unpaired_replies(sim: Traffic, host: np.ndarray) -> None:
    """Answers that the exporter does not pair with their question, which was a broadcast or came too long before."""
    askers = sim.lan(sim.integer(1, 6))
    kind = sim.pick(["beat", "beat", "each service", "dhcp", "tcp"])
    if kind == "beat":
        times = sim.every(sim.log_uniform(0.5, 300), sim.pick([0.02, 0.5]), limit=300)
        port = sim.ephemeral_ports(len(times)) if sim.chance(0.8) else sim.pick([137, 5353, 5351, 1900])
        socket = {"sport": sim.pick([1900, 5353, ports.DNS, sim.odd_port()])} if sim.chance(0.7) else {}
        shape = sim.integer(1, 8), sim.log_uniform(90, 1000), sim.pick([0, sim.log_uniform(0.001, 3)])
        sim.one_way(times, host, sim.sample(askers, len(times)), port, *shape, **socket)
    elif kind == "each service":  # A reply for each service that a device offers, each from a new port.
        rounds = sim.every(sim.log_uniform(30, 900), 0.5, limit=12)
        services = sim.integer(3, 24)
        times = np.concatenate([sim.burst(start, services, sim.log_uniform(1e-4, 0.1)) for start in rounds])
        port = sim.ephemeral_ports(len(rounds)).repeat(services)
        sim.one_way(times, host, askers[0], port, 1, sim.vary(sim.log_uniform(250, 600), 0.05, len(times)), 0)
    elif kind == "dhcp":  # After a power cut, every device asks at once.
        times = sim.burst(sim.moment(), int(sim.log_uniform(10, 300)), sim.log_uniform(0.02, 10))
        shape = sim.integer(1, 4), sim.log_uniform(300, 580), sim.log_uniform(0.001, 3)
        sim.one_way(times, host, sim.lan(len(times)), _DHCP_CLIENT, *shape, sport=_DHCP_SERVER)
    else:  # The last packets of connections that the exporter has forgotten.
        times = sim.every(sim.log_uniform(1, 120), 0.5, limit=300)
        shape = sim.integer(1, 8), sim.log_uniform(40, 120), sim.log_uniform(0.001, 10)
        service = sim.pick([*ports.WEB, ports.MODBUS, 102])
        sim.one_way(times, host, askers[0], sim.ephemeral_ports(len(times)), *shape, proto=TCP, sport=service)


def serving(sim: Traffic, host: np.ndarray) -> None:
    """A busy server, with many clients near or far."""
    proto = sim.pick([UDP, TCP])
    port = sim.pick(
        [ports.DNS, ports.NTP, sim.odd_port()] if proto == UDP else [*ports.WEB, ports.MQTT, sim.odd_port()]
    )
    clients = sim.lan_or_wan(0.5, int(sim.log_uniform(8, 1500 if proto == UDP else 400)))
    times = sim.burst(sim.moment(), sim.integer(200, 1500), sim.log_uniform(0.005 if proto == UDP else 0.03, 5))
    medians = (45, 120, 0.002) if proto == UDP else (600, 6000, 0.5)
    sizes = [sim.vary(median, sim.pick([0, 0.3]) if proto == UDP else 1.2, len(times)) for median in medians]
    sim.answered(times, sim.sample(clients, len(times)), host, port, *sizes, proto=proto)
