import ipaddress

import pytest

from edgeids_streams.records.addresses import Networks, column

ADDRESSES = ["10.1.2.3", "11.0.0.0", "192.168.1.255", "192.168.2.0", "::1", "fe80::1", "2001:db8::7", "2001:db8::8"]


@pytest.mark.parametrize(
    "cidrs",
    [[], ["0.0.0.0/0"], ["10.0.0.0/8", "192.168.1.0/24", "fe80::/10"], ["2001:db8::/125", "::1/128", "11.0.0.0/32"]],
)
def test_networks_hold_what_the_standard_library_says(cidrs):
    networks = list(map(ipaddress.ip_network, cidrs))
    expected = [any(ipaddress.ip_address(address) in network for network in networks) for address in ADDRESSES]
    assert Networks(cidrs).holds(column(ADDRESSES)).tolist() == expected
