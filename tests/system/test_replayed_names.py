"""Names reach an agent on the flows topic."""

from edgeids_streams.formats.writer import json_lines
from tests.agent.detectors.quiet_traffic import CAMERA, TXT, encoded_names, lookups
from tests.services.gateway import alerts_in
from tests.services.processes import edgeids, until


def test_a_tunnel_in_a_replayed_file_is_named(mosquitto, agent, tmp_path):
    path = tmp_path / "names.json"
    path.write_bytes(b"\n".join([*json_lines(lookups(encoded_names(60, 100), query_type=TXT)), b""]))
    agent("--broker", mosquitto.url, "--output", tmp_path / "eve.json", name="replayed").says("connected to")
    edgeids("replay", path, "--name", "replayed", "--broker", mosquitto.url)
    alert = until(lambda: alerts_in(tmp_path))[0]
    assert (alert["src_ip"], alert["alert"]["metadata"]["class"]) == (CAMERA, ["dns-tunnel"])
