"""A running agent at a gateway's real rates: its share of a core, and how long an alert takes."""

import contextlib
import json
import socket
import sys
import time
from itertools import islice

import numpy as np

from benchmarks.live import BARE_CLIENT, Agent, serving
from benchmarks.measuring import cpu_seconds, row
from tests.builders import read, sweep, zeek_json
from tests.formats import netflow5
from tests.services.brokers import Bus, Kafka, Mosquitto
from tests.services.processes import Process, free_port

SECONDS = 10
RATES = (100, 1000)
GATEWAYS = 200
SCANS = 100


def share_of_a_core(pid, rate, send, seconds=SECONDS):
    """While `send` is called so many times a second."""
    used = cpu_seconds(pid)
    began = time.perf_counter()
    for number in range(rate * seconds):
        time.sleep(max(began + number / rate - time.perf_counter(), 0))
        send()
    time.sleep(max(began + seconds - time.perf_counter(), 0))
    return (cpu_seconds(pid) - used) / (time.perf_counter() - began)


def _measure(name, agent, send, bare=""):
    """The agent first scores a few seconds of flows, so that what it imports late is not counted."""
    for _ in range(200):
        send()
        time.sleep(0.01)
    shares = [share_of_a_core(agent.pid, rate, send) for rate in RATES]
    time.sleep(5)
    idle = share_of_a_core(agent.pid, 0, send)
    if agent.scored() < 0.9 * sum(RATES) * SECONDS:
        raise SystemExit(f"the agent on {name} scored only {agent.scored()} flows")
    row(name, f"{idle:.2%}", *(f"{share:.1%}" for share in shares), bare)


def _lines(load):
    with load(100_000).open("rb") as file:
        return list(islice(file, 50_000, None))


def trickle(load, folder):
    """Real flows, one in each message, line or datagram."""
    lines = _lines(load)
    row("Source", "Idle", *(f"{rate:,} a second" for rate in RATES), f"A bare client at {RATES[-1]:,}")
    for kind in (Mosquitto, Kafka):
        with serving(kind, folder) as server:
            bare = _bare_share(server, folder, lines)
            with Agent(folder, Bus(server)) as agent:
                _measure(kind.__name__, agent, _publisher(agent.bus, lines), f"{bare:.1%}")

    unsent = iter(lines)
    with (folder / "conn.log").open("ab", buffering=0) as log, Agent(folder, None, "--source", log.name) as agent:
        _measure("A log", agent, lambda: log.write(next(unsent)))

    (folder / "flows.json").write_bytes(b"".join(lines))
    flows = read(folder / "flows.json")
    datagrams = iter([datagram for at in range(20_000) for datagram in netflow5(flows[at : at + 1])])
    port = free_port()
    with socket.socket(type=socket.SOCK_DGRAM) as out, Agent(folder, None, f"--source=netflow://:{port}") as agent:
        _measure("NetFlow", agent, lambda: out.sendto(next(datagrams), ("127.0.0.1", port)))


def _publisher(bus, lines):
    writer = bus.client().ready().broker
    unsent = iter(lines)
    return lambda: writer.publish("flows", bus.name, next(unsent))


def _bare_share(server, folder, lines):
    with contextlib.closing(Bus(server)) as bus:
        send = _publisher(bus, lines)
        send()
        command = [sys.executable, "-c", BARE_CLIENT, server.url, bus.settings.topic("flows", bus.name), 0]
        bare = Process(command, folder / "bare.log").says("ready")
        try:
            time.sleep(3)
            return share_of_a_core(bare.child.pid, RATES[-1], send)
        finally:
            bare.kill()


def gateways(load, folder):
    """One agent for many gateways, each of which sends one flow a second."""
    unsent = enumerate(_lines(load))
    with serving(Mosquitto, folder) as server, contextlib.closing(Bus(server)) as bus:
        topic = bus.settings.topic("flows", "+")
        with Agent(folder, bus, f"--topic=flows={topic}") as agent:
            writer = bus.client().ready().broker

            def send():
                number, line = next(unsent)
                writer.publish("flows", f"site-{number % GATEWAYS}", line)

            share_of_a_core(agent.pid, GATEWAYS, send)
            row("Gateways", "Share of a core", "Flows scored")
            row(GATEWAYS, f"{share_of_a_core(agent.pid, GATEWAYS, send):.0%}", f"{agent.scored():,.0f}")


def latency(load, folder):
    """From publishing a scan's last flow until a subscriber has its alert. Scans come among real flows."""
    row("Broker", "Median ms", "p99 ms", "Alerts timed")
    for kind in (Mosquitto, Kafka):
        with serving(kind, folder) as server, Agent(folder, Bus(server)) as agent:
            delays = _alert_delays(agent.bus, _lines(load))
            row(kind.__name__, *(f"{1000 * delay:.0f}" for delay in np.percentile(delays, [50, 99])), len(delays))


def _alert_delays(bus, lines):
    watcher = bus.watch("alerts")
    writer = bus.client().ready().broker
    sent = {}
    delays = []

    def listen(seconds):
        for delivery in watcher.inbox.take(seconds):
            if began := sent.pop(json.loads(delivery.content).get("src_ip"), None):
                delays.append(time.perf_counter() - began)

    for number, line in enumerate(lines[: 200 + 20 * SCANS]):
        writer.publish("flows", bus.name, line)
        if number >= 200 and number % 20 == 0:
            scanner = f"192.168.200.{number // 20}"
            scan = sweep(scanner, 30, gap=0.001, start=json.loads(line)["ts"])
            sent[scanner] = time.perf_counter()
            writer.publish("flows", bus.name, zeek_json(scan))
        until = time.perf_counter() + 0.01
        while (left := until - time.perf_counter()) > 0:
            listen(left)
    for _ in range(30):
        listen(0.1)
    return delays
