"""Whatever comes, in whatever order, a site stays consistent and can be stored and summarized."""

import random

import msgspec
import pytest

from edgeids_agent.devices.site import Devices
from edgeids_agent.devices.store import DeviceStore
from edgeids_agent.devices.summaries import summarize_site
from edgeids_streams.protocol.devices import DeviceSummary
from edgeids_streams.runtime.problems import Problems
from tests.builders import START, flows
from tests.plant import Plant, claim, lookup

LOCAL = [f"192.168.7.{host}" for host in (*range(1, 12), 255)] + ["fd00::1", "fd00::2", "fe80::1"]
HOSTS = [*LOCAL, *(f"{first}.0.0.1" for first in range(11, 25)), "224.0.0.251", "2001:db8::1", "0.0.0.0"]
STEPS = [1, 30, 30, 600, 600, 4000, 30_000, -50_000]


def anything(rng, time):
    sort = rng.random()
    if sort < 0.3:
        origin = rng.choice(["dhcp", "lease", "neighbour", "frame"])
        return claim(rng.choice(HOSTS), f"02:00:00:00:00:0{rng.randrange(8)}", rng.choice(["", "a"]), origin, time)
    if sort < 0.45:
        name = rng.choice(["a.example.com", "b.net", "printer", "x.arpa", "", "<b>.org"])
        return lookup(name, *rng.sample(HOSTS, rng.randrange(3)), client=rng.choice(LOCAL), time=time)
    count = rng.choice([1, 5, 120])
    choices = {
        "src": HOSTS,
        "dst": HOSTS,
        "sport": [0, 8, 53, 68, 123, 50000],
        "dport": [0, 53, 67, 123, 138, 443, 5000, 5001, 50000],
        "proto": [1, 6, 6, 17, 50],
        "state": range(6),
        "continued": [0, 0, 1],
        "duration": [0, 1, 9000],
        "src_packets": [0, 1, 9],
        "dst_packets": [0, 1, 9],
        "src_bytes": [0, 70, 9e8],
    }
    return flows(count, start=time, **{name: rng.choices(values, k=count) for name, values in choices.items()})


@pytest.mark.parametrize("seed", range(4))
def test_a_site_survives_anything(seed, tmp_path):
    rng = random.Random(seed)
    time = START
    plant = Plant(
        anything(rng, time), learn_hours=2, max_devices=rng.choice([6, 100]), rule=["only a to=local port=53"]
    )
    store = DeviceStore(tmp_path)
    for _ in range(60):
        time += rng.choice(STEPS)
        plant.play(anything(rng, time))
        devices = list(plant.site.directory)
        assert plant.site.limits.services.used == sum(len(device.services) for device in devices)
        assert plant.site.directory.by_address == {address: one for one in devices for address in one.addresses}

    def by_id(site):
        summaries = msgspec.json.decode(msgspec.json.encode(summarize_site(site)), type=list[DeviceSummary])
        assert len({summary.id for summary in summaries}) == len(summaries)
        return {summary.id: summary for summary in summaries}

    store.save(plant.pipeline.context.devices, everything=True)
    restored = Devices(learn_seconds=7200)
    store.load(restored, Problems())
    assert by_id(restored.site("")) == by_id(plant.site)
