"""A running agent's peak memory with 500 settled devices, and then under floods of names, MACs and destinations.

python -m benchmarks.device_memory

The agent has a trust key and takes flows and names from Mosquitto. The floods come one after another.
"""

import json
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.live import Agent, in_messages, publish, serving
from benchmarks.measuring import peak_mb, row
from edgeids_agent.devices.device import HOUR
from edgeids_streams.formats.writer import json_lines
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.names import AddressClaim, ArpMessage, Lookup, Names
from tests.builders import START, flows
from tests.services.brokers import Bus, Mosquitto
from tests.services.processes import edgeids

DEVICES = [f"10.0.{number // 250}.{number % 250 + 2}" for number in range(500)]
SERVICES = 6  # Of each device. Each domain's address changes every hour.
HOURS = 30
FLOOD = 100_000
PART = 1000
BATCHES_AT_ONCE = 20
RESOLVER = pack("10.0.0.1")


def address(first, number):
    return f"{first}.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"


def mac(number):
    return "02:00:" + number.to_bytes(4).hex(":")


def lookup(time, client, name, answer):
    return Lookup(
        time=time, client=pack(client), resolver=RESOLVER, name=name, response_code=0, answers=(pack(answer),)
    )


def ordinary_days():
    yield Names(
        claims=[
            AddressClaim(time=START, address=pack(device), mac=mac(number), origin="dhcp", hostname=f"device-{number}")
            for number, device in enumerate(DEVICES)
        ]
    )
    for step in range(HOURS * SERVICES):
        time = START + step * HOUR / SERVICES
        servers = [address(52, step * len(DEVICES) + number) for number in range(len(DEVICES))]
        names = [f"api.maker{number % 50}-{step % SERVICES}.com" for number in range(len(DEVICES))]
        yield Names([lookup(time, *asked) for asked in zip(DEVICES, names, servers, strict=True)])
        yield flows(len(DEVICES), start=time + 1, src=DEVICES, dst=servers)


def flood_of_names(time, numbers):
    rng = np.random.default_rng(numbers[0])
    names = [f"{rng.bytes(30).hex()}.{rng.bytes(8).hex()}.com" for _ in numbers]
    clients = [DEVICES[number % 50] for number in numbers]
    yield Names([lookup(time, *asked, address(60, n)) for *asked, n in zip(clients, names, numbers, strict=True)])
    yield flows(1, start=time, src=DEVICES[0], dst="10.0.0.1", dport=53, proto=17)


def flood_of_macs(time, numbers):
    hosts = [address(10, (1 << 20) + number) for number in numbers]
    yield Names(
        arp=[
            ArpMessage(time=time, is_reply=False, sender_mac=mac(1000 + number), sender=pack(host), target=RESOLVER)
            for number, host in zip(numbers, hosts, strict=True)
        ]
    )
    yield flows(len(hosts), gap=0.001, start=time, src=hosts)


def flood_of_destinations(time, numbers):
    sources = [DEVICES[number % 50] for number in numbers]
    yield flows(len(numbers), gap=0.001, start=time, src=sources, dst=[address(70, number) for number in numbers])


def send(agent, batches):
    """A few batches at a time, so that the broker's queue never overflows."""
    while some := list(islice(batches, BATCHES_AT_ONCE)):
        send_and_wait(agent, some)


def send_and_wait(agent, batches):
    count = sum(len(batch) for batch in batches if not isinstance(batch, Names))
    messages = (part for batch in batches for part in in_messages([line + b"\n" for line in json_lines(batch)], PART))
    agent.rate(count, lambda: publish(agent.bus, messages, window=4))


def intact_devices(folder):
    """How many of the devices that sent no flood are settled, with their services and no others."""
    listed = edgeids("devices", "list", "--state-dir", next(folder.glob("state-*"))).stdout
    untouched = set(DEVICES[50:])
    devices = [device for device in map(json.loads, listed.splitlines()) if untouched & set(device["addresses"])]
    return sum(device["state"] == "settled" and device["services"] == SERVICES for device in devices)


def main():
    with tempfile.TemporaryDirectory() as name, serving(Mosquitto, Path(name)) as server:
        folder = Path(name)
        agent = Agent(folder, Bus(server))
        agent.process.says("is running")
        with agent:
            row("After", "Peak MB", "Intact profiles, of the 450 devices that sent no flood")
            row("the start", f"{peak_mb(agent.pid):.0f}", "")
            send(agent, ordinary_days())
            row(f"{HOURS} hours of 500 devices", f"{peak_mb(agent.pid):.0f}", intact_devices(folder))
            time = START + HOURS * HOUR
            for flood in (flood_of_names, flood_of_macs, flood_of_destinations):
                parts = [range(first, first + PART) for first in range(0, FLOOD, PART)]
                send(agent, (batch for step, numbers in enumerate(parts) for batch in flood(time + step, numbers)))
                time += len(parts)
                intact = intact_devices(folder)
                row(f"a {flood.__name__.replace('_', ' ')}, {FLOOD:,}", f"{peak_mb(agent.pid):.0f}", intact)


if __name__ == "__main__":
    main()
