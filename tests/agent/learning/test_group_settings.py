import msgspec
import pytest

from edgeids_agent.learning.group_settings import FILE, SettingsUpdates, allow_rules
from edgeids_agent.learning.model_updates import load_trust
from edgeids_models import signing
from edgeids_streams.protocol.group_settings import GroupSettings, purpose
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.keys import PUBLIC, signing_key


def signed(folder, issued, allow, group="default", signed_for="default"):
    folder.mkdir(exist_ok=True)
    settings = GroupSettings(settings=issued, group=group, issued=issued, allow=[allow])
    return signing.sign(signing_key(folder), purpose(signed_for), msgspec.json.encode(settings))


class Holder:
    def __init__(self, folder, key_folder=None):
        key_folder = key_folder or folder
        signing_key(key_folder)
        self.allowed = []
        self.problems = Problems()
        self.updates = SettingsUpdates(load_trust([key_folder / PUBLIC]), "default", folder, self.problems, self._apply)

    def _apply(self, settings):
        self.allowed = [rule.text for rule in allow_rules(settings)]

    def offer(self, message):
        assert self.updates.takes(message)
        self.updates.offer(message)
        self.updates.save()


def test_settings_outlast_a_restart_and_an_older_version_is_never_taken(tmp_path):
    Holder(tmp_path).offer(signed(tmp_path, 2, "10.0.0.2"))
    holder = Holder(tmp_path)
    holder.offer(signed(tmp_path, 1, "10.0.0.1"))
    assert (holder.allowed, holder.updates.status.version) == (["10.0.0.2"], 2)
    assert not holder.problems.counts


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda folder: signed(folder / "stranger", 2, "10.0.0.2"), "not trusted"),
        (lambda folder: signed(folder, 2, "10.0.0.2").replace(b"10.0.0.2", b"10.0.0.3"), "signature is wrong"),
        (lambda folder: signed(folder, 2, "10.0.0.2", signed_for="shops"), "signature is wrong"),
        (lambda folder: signed(folder, 2, "10.0.0.2 colour=red"), "write the rule"),
    ],
)
def test_a_refusal_leaves_the_earlier_settings_and_is_reported(make, reason, tmp_path):
    holder = Holder(tmp_path)
    holder.offer(signed(tmp_path, 1, "10.0.0.1"))
    holder.offer(make(tmp_path))
    status = holder.updates.status
    assert (status.version, status.refused) == (1, 2)
    assert reason in status.refusal
    assert holder.allowed == Holder(tmp_path).allowed == ["10.0.0.1"]


def test_another_groups_settings_are_passed_over(tmp_path):
    holder = Holder(tmp_path)
    holder.offer(signed(tmp_path, 1, "10.0.0.1", group="shops", signed_for="shops"))
    assert not holder.allowed
    assert not holder.problems.counts


def test_a_damaged_file_is_reported_and_the_status_asks_for_them_again(tmp_path):
    Holder(tmp_path).offer(signed(tmp_path, 1, "10.0.0.1"))
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes()[:-5])
    holder = Holder(tmp_path)
    assert holder.problems.counts == {"refused_settings": 1}
    assert holder.updates.status.issued == 0


def test_settings_that_could_not_be_written_hold_and_are_written_later(tmp_path):
    folder = tmp_path / "state"
    holder = Holder(folder, tmp_path)
    holder.offer(signed(tmp_path, 1, "10.0.0.1"))
    assert holder.allowed
    assert holder.problems.counts["disk_errors"]
    folder.mkdir()
    holder.updates.save()
    assert Holder(folder, tmp_path).allowed == ["10.0.0.1"]
