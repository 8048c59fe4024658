import json
from pathlib import Path

import pyang
import pytest

from edgeids_agent.locks.habits import permits_of
from edgeids_agent.locks.mud_reader import read_mud
from edgeids_agent.locks.mud_writer import mud_file
from edgeids_streams.protocol.permits import LOCAL, Permit
from tests.agent.locks.cameras import CLOUD_NAME, LATER, Camera
from tests.services.processes import edgeids, need, run

# pyang installs the IETF's modules in the environment's share folder.
MODULES = Path(pyang.__file__).parents[4] / "share/yang/modules"
EVERY_FORM = [
    Permit(protocol=17, ports=(1024, 65535), peer="2001:db8::/32"),
    Permit(protocol=6, ports=(80, 80), inbound=True),
    Permit(protocol=1, ports=(8, 8), peer="198.51.100.1/32"),
    Permit(protocol=58, ports=(128, 128), peer=LOCAL),
    Permit(protocol=50, peer="vpn.example.com"),
]


def assert_valid(path):
    need("yanglint")
    modules = [MODULES / f"ietf/ietf-{name}.yang" for name in ("mud", "acldns", "access-control-list")]
    run("yanglint", "-p", MODULES, "-t", "data", *modules, path)


def write(folder, camera, permits):
    (folder / "mud.json").write_text(json.dumps(mud_file(camera.device, permits, None, LATER)))
    return folder / "mud.json"


def test_a_profile_is_valid_and_reads_back_with_its_host_names(tmp_path):
    camera = Camera()
    camera.device.hostname = 'cam"\x1b[2J/'
    camera.look_up('odd"name.camera-maker.com', "198.51.100.3")
    path = write(tmp_path, camera, permits_of(camera.site, camera.device))
    assert_valid(path)
    assert set(map(str, read_mud(path).permits)) >= {
        f"TCP port 443 to {CLOUD_NAME}",
        "TCP port 554 from local hosts",
        "UDP port 1900 to 239.255.255.250/32",
    }
    assert "odd" not in path.read_text()


@pytest.mark.parametrize("permits", [EVERY_FORM, []], ids=["every form", "no habit"])
def test_each_form_of_permit_is_valid(permits, tmp_path):
    path = write(tmp_path, Camera(hours=1), permits)
    assert_valid(path)
    assert not permits or set(read_mud(path).permits) >= set(permits)


def test_the_command_describes_a_real_device(data, tmp_path):
    capture = data / "field/benign-fit-sifely-hub-01.pcap.gz"
    listed = map(json.loads, edgeids("devices", "list", "--from", capture).stdout.splitlines())
    address = max(listed, key=lambda device: device["services"])["addresses"][0]
    (tmp_path / "mud.json").write_text(edgeids("devices", "mud", address, "--from", capture).stdout)
    assert_valid(tmp_path / "mud.json")
    assert "It permits:\n  " in edgeids("devices", "mud", "--load", tmp_path / "mud.json").stdout
