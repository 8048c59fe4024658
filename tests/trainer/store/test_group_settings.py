"""The group's settings and the fleet's blocks in the store, and the commands that show and publish them."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from edgeids_agent.cli import root
from edgeids_streams.protocol.blocks import BlockReport, ReportedBlock
from edgeids_streams.protocol.group_settings import SettingsStatus
from edgeids_streams.protocol.messages import Status
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.service.settings_sender import SettingsSender
from edgeids_trainer.store import agents, blocks, group_settings, responders
from edgeids_trainer.store.database import Store

NOTHING_YET = SettingsStatus()


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path, create=True)) as store:
        yield store


def hear_agent(store, name, settings):
    agents.record_status(store, name, Status(time=time.time(), model_version=1, settings=settings))


def hear_responder(store, name, settings=NOTHING_YET, clock=1000, running=True):
    """Its clock is decades wrong. One of its blocks has a minute left, and the other has ended."""
    facts = {"gateway": name, "class_name": "scan", "match": "", "since": clock - 10, "state": "in force"}
    listed = [
        ReportedBlock(alert_id="a1", src="2001:db8::5", until=clock + 60, **facts),
        ReportedBlock(alert_id="a2", src="10.0.0.6", until=clock - 1, **facts),
    ]
    facts = {"group": "default", "kind": "nftables", "mode": "enforcing", "time": clock, "running": running}
    responders.record_report(store, name, BlockReport(total=2, blocks=listed, settings=settings, **facts))


def command(store, *words):
    return CliRunner().invoke(root, ["settings", *map(str, words), "--state-dir", str(store.folder)])


@pytest.mark.parametrize(
    ("allow", "rules", "message"),
    [
        ("# The auditor.\n10.0.0.300", "", "the allow-list, line 2"),
        ("10.0.0.3 class=scna", "", "names no class"),
        ("", "permit 10.0.0.3", "the rules, line 1"),
        ("10.0.0.3\n" * 1001, "", "the limit is 1,000 rules"),
        (",".join(["10.0.0.3"] * 40), "", "at most 256 characters"),
    ],
)
def test_a_mistake_is_named_and_publishes_nothing(store, allow, rules, message):
    with pytest.raises(UserError, match=message):
        group_settings.publish(store, allow, rules)
    assert group_settings.current(store).version == 0


def test_a_repeat_makes_no_version_and_only_an_edit_conflicts_with_a_stale_form(store):
    assert group_settings.publish(store, "10.0.0.3  # Ann's.\n10.0.0.4", "", based_on=0) == 1
    assert group_settings.publish(store, "10.0.0.3  # Ann's.\r\n10.0.0.4\r\n", "", based_on=0) == 1
    assert group_settings.current(store).message("default").allow == ["10.0.0.3", "10.0.0.4"]
    with pytest.raises(UserError, match="changed meanwhile"):
        group_settings.publish(store, "10.0.0.5", "", based_on=0)
    group_settings.add_lifts(store, [("office", "a1")])
    assert group_settings.publish(store, "10.0.0.5", "", based_on=1) == 3


def test_each_holder_is_shown_as_it_reported(store):
    group_settings.publish(store, "10.0.0.3", "")
    issued = group_settings.last_issued(store)
    hear_agent(store, "applied", SettingsStatus(version=1, issued=issued))
    hear_agent(store, "waiting", NOTHING_YET)
    hear_agent(store, "refused", SettingsStatus(refused=issued, refusal="not trusted"))
    hear_agent(store, "unable", None)
    assert [row["state"] for row in group_settings.holders(store)] == ["refused", "unable", "waiting", "applied"]
    assert all(row["name"] == row["state"] for row in group_settings.holders(store))


def test_a_trainer_restored_from_a_backup_can_publish_the_same_lists_again(store):
    group_settings.publish(store, "10.0.0.3", "")
    lost = SettingsStatus(version=7, issued=time.time())
    hear_agent(store, "office", lost)
    assert "publish again" in group_settings.holders(store)[0]["reason"]
    group_settings.publish(store, "10.0.0.3", "")
    assert group_settings.last_issued(store) > lost.issued


@pytest.mark.parametrize(("kafka", "messages"), [(False, 2), (True, 1)])
def test_they_go_to_those_that_lack_them_and_again_if_one_still_does(store, kafka, messages):
    broker = SimpleNamespace(settings=SimpleNamespace(is_kafka=kafka), publish=lambda channel, name, message: name)
    sender = SettingsSender(store, broker)
    for name, status in (("a", NOTHING_YET), ("b", NOTHING_YET), ("old", None)):
        hear_agent(store, name, status)
    assert not sender.tick()
    group_settings.publish(store, "10.0.0.3", "")
    assert len(sender.tick()) == messages
    for expected in (["a"], []):
        sender.take_status("a", "agent", NOTHING_YET)
        assert sender.tick() == expected


def test_blocks_are_listed_by_the_trainers_clock_and_a_stopped_responders_are_in_doubt(store):
    hear_responder(store, "office")
    (row,) = blocks.listing(store)
    assert row["state"] == "in force"
    assert row["until"] == pytest.approx(time.time() + 60, abs=20)
    hear_responder(store, "office", running=False)
    assert blocks.listing(store)[0]["state"] == "not verified"


def test_a_lift_is_for_one_responder_and_a_repeat_makes_no_version(store):
    hear_responder(store, "office")
    hear_responder(store, "shop", settings=None)
    assert blocks.lift(store, "office", "a1") == blocks.lift(store, "office", "a1") == 1
    assert group_settings.current(store).version == 1
    assert {row["responder"]: row["lifting"] for row in blocks.listing(store)} == {"office": True, "shop": False}
    with pytest.raises(UserError, match="no --trust"):
        blocks.lift(store, "shop", "a1")
    with pytest.raises(UserError, match="may have ended"):
        blocks.lift(store, "office", "a2")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_show_prints_publishes_unchanged_and_a_list_left_out_stays(store, tmp_path, encoding):
    group_settings.publish(store, '10.0.0.3  # "Café" \\ \x1b[2J 📷\n\n10.0.0.4', "deny port=23")
    hear_responder(store, "office")
    shown = command(store, "show").output
    assert "\x1b" not in shown
    file = tmp_path / "settings.toml"
    file.write_text(shown, encoding, newline="\r\n")
    assert "Nothing has changed" in command(store, "publish", file, "--wait", 0).output

    file.write_text('allow = []\nlift = ["2001:DB8:0::5", "10.9.9.9"]', encoding)
    output = command(store, "publish", file, "--wait", 0).output
    assert "2001:DB8:0::5: 1" in output and "10.9.9.9: 0" in output and "Applied by 0 of 1" in output
    published = group_settings.current(store)
    assert (published.allow, published.rules, len(published.lifts)) == ("", "deny port=23", 1)


@pytest.mark.parametrize("text", ["", "10.0.0.3", "alow = []", "allow = [3]", 'allow = "10.0.0.3"\nrule = "x"'])
def test_a_wrong_file_changes_nothing(store, tmp_path, text):
    (tmp_path / "settings.toml").write_text(text)
    result = command(store, "publish", tmp_path / "settings.toml")
    assert result.exit_code
    assert isinstance(result.exception, UserError | SystemExit)
    assert group_settings.current(store).version == 0
