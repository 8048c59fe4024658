"""A flood stays within the limits, and erases no other device's history."""

import pytest

from edgeids_streams.records.names import Names
from tests.plant import CAMERA, CLOUD, HMI, Plant, claim, event, lookup

COUNT = 3000


def hosts(first, part):
    return [f"{first}.{part}.{number // 250}.{number % 250 + 1}" for number in range(COUNT)]


def names(part):
    return [Names.join([lookup(f"{host.replace('.', '-')}.com", host, client=HMI) for host in hosts(60, part)])]


def macs(part):
    claims = [claim(host, "02:01:" + bytes(map(int, host.split("."))).hex(":")) for host in hosts(10, part)]
    return [Names.join(claims), event(COUNT, gap=0.001, src=hosts(10, part))]


def destinations(part):
    return [event(COUNT, gap=0.001, src=HMI, dst=hosts(70, part), dport=23)]


@pytest.mark.parametrize("flood", [names, macs, destinations])
def test_a_flood_leaves_the_other_devices_as_they_were(flood):
    plant = Plant(max_devices=256)
    camera = plant.services()
    hmi = plant.services(HMI)
    for part in range(3):
        plant.play(*flood(part))
    limits = plant.site.limits
    assert max(limits.devices, limits.names.used - 1, limits.services.used - 10) <= 256
    assert plant.services() == camera
    assert plant.services(HMI).items() >= hmi.items()
    assert [alert.src_ip for alert in plant.serious(event(dst=CLOUD, after=20), event(after=21))] == [CAMERA]
