from edgeids_agent.devices.leases import Lease, parse


def test_the_lease_files_of_dnsmasq_and_dhcpd_are_read():
    dhcpd = 'lease 10.0.0.8 {\n  hardware ethernet AA:00:00:00:00:01;\n  client-hostname "cam";\n}\n'
    assert parse("1700000000 aa:00:00:00:00:02 10.0.0.9 * *\n" + dhcpd) == {
        "10.0.0.9": Lease("aa:00:00:00:00:02", ""),
        "10.0.0.8": Lease("aa:00:00:00:00:01", "cam"),
    }
