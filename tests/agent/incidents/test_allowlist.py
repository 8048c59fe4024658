import pytest

from edgeids_streams.runtime.errors import UserError
from tests.builders import BOT, SCANNER, START, LabelledPipeline, calling_home, labelled, sweep, together

SCAN = labelled(sweep(), "scan")


@pytest.mark.parametrize(
    ("rule", "left"),
    [(SCANNER, {BOT}), ("port=4444", {SCANNER}), ("192.168.0.0/16 class=scan", {BOT}), ("to=8.8.8.8", {BOT, SCANNER})],
)
def test_a_rule_hides_only_what_it_matches(rule, left):
    traffic = together(SCAN, labelled(calling_home(), "command-and-control"))
    assert {incident.host for incident in LabelledPipeline(allow=[rule]).incidents(traffic)} == left


def test_the_file_is_read_again_and_a_mistake_keeps_the_old_rules(tmp_path):
    path = tmp_path / "allow"
    path.write_text("# nobody\n")
    site = LabelledPipeline(allow_file=path)
    site.process(SCAN)
    path.write_text(f"{SCANNER}  # the auditor\n")
    assert [event.state for event in site.pipeline.reload_allow_list()] == ["allowed"]
    path.write_text("port=http\n")
    assert site.pipeline.reload_allow_list() == []
    assert "line 1" in site.pipeline.context.problems.first["allow_list_errors"]
    assert site.process(labelled(sweep(start=START + 99), "scan")).events == []


def test_an_unknown_class_is_refused():
    with pytest.raises(UserError, match="names no class"):
        LabelledPipeline(allow=["class=scans"])
