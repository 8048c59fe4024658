"""Takes a group's signed settings, for an agent or a responder: verifies, applies and keeps the newest."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.detectors.policy import PolicyDetector, PolicyRule
from edgeids_agent.incidents.rules import Rule
from edgeids_streams.protocol import group_settings, messages
from edgeids_streams.protocol.fields import MAX_TEXT
from edgeids_streams.protocol.group_settings import GroupSettings, SettingsStatus
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import PRIVATE, write_atomically

if TYPE_CHECKING:
    from edgeids_models.signing import Trust

FILE = "settings.signed"


def allow_rules(settings: GroupSettings) -> list[Rule]:
    """A rule may name a class of a model that does not run here."""
    return [Rule.parse(text, classes=None) for text in settings.allow]


def apply_to_pipeline(pipeline: Pipeline, settings: GroupSettings) -> None:
    policy_rules = [PolicyRule.parse(text) for text in settings.rules]
    pipeline.context.allowed.set_group_rules(allow_rules(settings))
    for detector in pipeline.detectors:
        if isinstance(detector, PolicyDetector):
            detector.set_group_rules(policy_rules)


class SettingsUpdates:
    """`apply` raises UserError, having changed nothing, if it cannot follow the settings."""

    def __init__(
        self,
        trust: "Trust | None",
        group: str,
        folder: Path,
        problems: Problems,
        apply: Callable[[GroupSettings], None],
    ) -> None:
        self._trust = trust
        self._group = group
        self._path = folder / FILE
        self._problems = problems
        self._apply = apply
        self._status = SettingsStatus()
        self._unsaved: bytes | None = None
        if trust and self._path.exists():
            try:
                self._take(trust, self._path.read_bytes())
            except (UserError, ValueError, OSError) as error:
                problems.report("refused_settings", f"{self._path} is not used: {error}")

    @property
    def status(self) -> SettingsStatus | None:
        return self._status if self._trust else None

    def takes(self, message: bytes) -> bool:
        """Whether a message on the labels channel is settings, and there is a key to check it with."""
        return self._trust is not None and group_settings.is_settings(_unverified_payload(message))

    def offer(self, message: bytes) -> None:
        """Call `save` afterwards."""
        issued = 0.0
        try:
            claimed = messages.parse(_unverified_payload(message), GroupSettings)
            issued = claimed.issued
            # On Kafka every group's messages come, and anywhere a message may come twice.
            if self._trust and claimed.group == self._group and issued > self._status.issued:
                self._take(self._trust, message)
                self._unsaved = message
        except (UserError, ValueError) as error:
            self._status = msgspec.structs.replace(self._status, refused=issued, refusal=str(error)[:MAX_TEXT])
            self._problems.report("refused_settings", f"the group's settings were refused: {error}")

    def save(self) -> None:
        """Writes new settings to the disk. If that fails, the next call tries again."""
        if self._unsaved is None:
            return
        try:
            write_atomically(self._path, self._unsaved, PRIVATE)
            self._unsaved = None
        except OSError as error:
            self._problems.report("disk_errors", f"cannot write {self._path}: {error.strerror}")

    def _take(self, trust: "Trust", message: bytes) -> None:
        settings = messages.parse(trust.verify(group_settings.purpose(self._group), message)[1], GroupSettings)
        self._apply(settings)
        self._status = SettingsStatus(version=settings.settings, issued=settings.issued)
        log.info("now following version %d of the group's settings", settings.settings)


def _unverified_payload(message: bytes) -> bytes:
    from edgeids_models import signing  # An agent that trusts no key never loads the cryptography library.

    return signing.unverified_payload(message)
