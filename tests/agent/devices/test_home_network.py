import pytest

from edgeids_agent.devices.home_network import HomeNetwork
from edgeids_agent.devices.networks import PRIVATE
from edgeids_streams.records.addresses import Networks
from tests.builders import START, flows, ordinary, pipeline, together, unanswered

HOST = "198.51.100.9"
STRANGERS = [f"{11 + number}.{number}.7.7" for number in range(60)]
CAMPUS = [f"198.51.100.{number % 30 + 1}" for number in range(60)]
CLOUD_HOST = together(flows(60, src=STRANGERS, dst=HOST), flows(5, src=HOST, dst="8.8.8.8"))
IPV6_LAN = flows(
    60,
    src=[f"2001:db8:1:2::{number % 20 + 1}" for number in range(60)],
    dst=[f"2a00:{number}::1" for number in range(60)],
)

CASES = {
    "a cloud host": (CLOUD_HOST, [f"{HOST}/32"]),
    "a campus": (flows(60, src=CAMPUS, dst=STRANGERS), ["198.51.100.0/24"]),
    "a LAN's IPv6 prefix": (together(ordinary(), IPV6_LAN), ["2001:db8:1:2::/64"]),
    "two hosts": (flows(500, src=HOST), []),
    "a LAN": (ordinary(), []),
    "a forged flood": (together(ordinary(), unanswered(60, src=STRANGERS, dst=HOST)), []),
    "strays on a LAN": (together(ordinary(), flows(20, start=START + 200, src=STRANGERS[:20], dst=HOST)), []),
}


@pytest.mark.parametrize("size", [10, 1000])
@pytest.mark.parametrize("case", CASES)
def test_it_finds_the_network_at_one_end_of_nearly_everything(case, size):
    traffic, expected = CASES[case]
    home = HomeNetwork(Networks(PRIVATE))
    for first in range(0, len(traffic), size):
        home.observe(traffic[first : first + size], "")
    assert home.found == expected


def test_it_says_so_and_remembers_it(caplog):
    before = pipeline(local=(), detectors=())
    with caplog.at_level("INFO", "edgeids"):
        before.process(CLOUD_HOST)
    assert f"{HOST}/32" in caplog.text
    after = pipeline(local=(), detectors=())
    after.restore(before.save())
    assert HOST in after.context.local


def test_stated_networks_are_never_added_to():
    stated = pipeline(local=["10.0.0.0/8"], detectors=())
    stated.process(CLOUD_HOST)
    assert HOST not in stated.context.local
