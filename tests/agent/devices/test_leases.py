from edgeids_agent.devices.leases import Lease, Leases, parse, read_leases
from edgeids_streams.runtime.problems import Problems


def test_the_lease_files_of_dnsmasq_and_dhcpd_are_read():
    dhcpd = 'lease 10.0.0.8 {\n  hardware ethernet AA:00:00:00:00:01;\n  client-hostname "cam";\n}\n'
    assert parse("1700000000 aa:00:00:00:00:02 10.0.0.9 * *\n" + dhcpd) == {
        "10.0.0.9": Lease("aa:00:00:00:00:02", ""),
        "10.0.0.8": Lease("aa:00:00:00:00:01", "cam"),
    }


KEA_HEADER = "address,hwaddr,client_id,valid_lifetime,expire,subnet_id,fqdn_fwd,fqdn_rev,hostname,state,user_context\n"


def kea_line(host, mac, hostname="", lifetime=3600, state=0):
    return f"10.0.0.{host},aa:00:00:00:00:{mac},,{lifetime},1700003600,1,0,0,{hostname},{state},\n"


def test_keas_last_entry_holds_and_its_earlier_files_count(tmp_path):
    path = tmp_path / "kea-leases4.csv"
    (tmp_path / "kea-leases4.csv.2").write_text(KEA_HEADER + kea_line(7, "07", "old.lan."))
    lines = [kea_line(8, "01"), kea_line(8, "02", "a&#x2cb"), kea_line(9, "03", state=1), kea_line(6, "04", lifetime=0)]
    path.write_bytes(("\ufeff" + KEA_HEADER + "".join(lines) + "10.0.0.5,aa:0").replace("\n", "\r\n").encode())
    assert read_leases(path) == {
        "10.0.0.7": Lease("aa:00:00:00:00:07", "old.lan"),
        "10.0.0.8": Lease("aa:00:00:00:00:02", "a,b"),
    }


def test_an_address_that_passes_to_another_device_is_noticed(tmp_path):
    path = tmp_path / "kea-leases4.csv"
    path.write_text(KEA_HEADER + kea_line(8, "01"))
    leases = Leases(str(path), Problems())
    assert leases.refresh() == []
    path.write_text(KEA_HEADER + kea_line(8, "01") + kea_line(8, "02"))
    assert leases.refresh() == ["10.0.0.8"]
    assert leases.refresh() is None


def test_a_file_of_macs_in_another_format_is_reported_once(tmp_path):
    (tmp_path / "leases").write_text((KEA_HEADER + kea_line(8, "01")).replace(",", ";"))
    problems = Problems()
    leases = Leases(str(tmp_path / "leases"), problems)
    assert leases.refresh() is leases.refresh() is None
    assert problems.counts == {"lease_errors": 1}
