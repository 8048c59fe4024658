import json

import pytest

from edgeids_agent.locks.mud_reader import read_mud
from edgeids_streams.runtime.errors import UserError

HTTPS = {"tcp": {"destination-port": {"operator": "eq", "port": 443}}}


def entry(matches, forwarding="accept"):
    return {"name": "only", "matches": matches, "actions": {"forwarding": forwarding}}


def mud(*entries, policy="out", container="acls"):
    description = {"mud-version": 1, "from-device-policy": {"access-lists": {"access-list": [{"name": policy}]}}}
    lists = {"acl": [{"name": "out", "type": "ipv4-acl-type", "aces": {"ace": entries}}]}
    return json.dumps({"ietf-mud:mud": description, f"ietf-access-control-list:{container}": lists})


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "mud.json").write_text(text)
        return read_mud(tmp_path / "mud.json")

    return read_text


@pytest.mark.parametrize("container", ["acls", "access-lists"])
@pytest.mark.parametrize(
    ("matches", "permits"),
    [
        (HTTPS | {"ipv4": {"ietf-acldns:dst-dnsname": "Cloud.Example.COM."}}, ["TCP port 443 to cloud.example.com"]),
        (HTTPS | {"ipv4": {"destination-ipv4-network": "203.0.113.9/24"}}, ["TCP port 443 to 203.0.113.0/24"]),
        ({"udp": {"destination-port": {"operator": "gte", "port": 9000}}}, ["UDP port 9000-65535 to any host"]),
        (
            {"udp": {"destination-port": {"operator": "neq", "port": 1}}},
            ["UDP port 0 to any host", "UDP port 2-65535 to any host"],
        ),
        ({"ietf-mud:mud": {"local-networks": [None]}}, ["any protocol to local hosts"]),
    ],
)
def test_each_form_of_entry(matches, permits, container, read):
    text = "\ufeff" + mud(entry(matches), entry({}, "drop"), container=container)
    assert list(map(str, read(text).permits)) == permits


def test_an_entry_for_replies_permits_no_connection(read):
    replies = entry({"tcp": {"ietf-mud:direction-initiated": "to-device", "source-port": {"port": 80}}})
    assert list(map(str, read(mud(replies, entry(HTTPS))).permits)) == ["TCP port 443 to any host"]


def test_a_class_of_hosts_is_widened_with_a_remark(read):
    declared = read(mud(entry(HTTPS | {"ietf-mud:mud": {"same-manufacturer": [None]}})))
    assert declared.remarks == {"Its 'same-manufacturer' is taken to be any local host."}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<mud/>", "malformed"),
        ("{}", "ietf-mud:mud"),
        ('{"x":' + "[" * 100_000, "recursion"),
        (" " * (2 << 20), "over 1 MB"),
        (mud(entry(HTTPS), policy="other"), "'other', which it does not have"),
        (mud(entry({"ipv4": {"dscp": 3}})), "dscp"),
        (mud(entry(HTTPS, "drop"), entry({})), "drops part of what follows"),
        (mud(entry({"ipv4": {"ietf-acldns:dst-dnsname": "a; flush ruleset"}})), "is no host name"),
        (mud(entry({"tcp": {"destination-port": {"lower-port": 9, "upper-port": 1}}})), "from low to high"),
        (mud(), "permits 0 kinds"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(text, cause, read):
    with pytest.raises(UserError, match=cause):
        read(text)


def test_real_devices_files(data):
    found = {path.name: read_mud(path).permits for path in data.glob("mud/*")}
    assert len(found) == 28
    assert "TCP port 443 to nexus.dropcam.com" in map(str, found["dropcamMud.json.gz"])
    assert not any(permit.inbound for permit in found["dropcamMud.json.gz"])
