"""The group's allow-list, rules and lifted blocks, and which agents and responders follow them."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct

from edgeids_agent.detectors.policy import PolicyRule
from edgeids_agent.detectors.registry import class_names
from edgeids_agent.incidents.rules import Rule
from edgeids_streams.protocol.fields import MAX_TEXT
from edgeids_streams.protocol.group_settings import GroupSettings, Lift, SettingsStatus
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import agents, responders, versions
from edgeids_trainer.store.database import Store

MAX_RULES = 1000  # In each list.
MAX_CHARACTERS = 1 << 18  # In each list, with its comments.
MAX_LIFTS = 2000
LIFT_SECONDS = 86400  # Longer than any block lasts.
REPEAT_SECONDS = 60  # The same lift again within this time makes no new version.
_MIN_STEP_SECONDS = 0.001
_NOTE = "settings"
_ISSUED_NOTE = "settings_issued"


class Published(Struct, frozen=True, kw_only=True):
    """Each list is text as the operator wrote it: a rule a line, and comments from `#`."""

    version: int = 0
    issued: float = 0
    edited: int = 0  # The version in which the lists last changed. A lift makes a version too.
    allow: str = ""
    rules: str = ""
    lifts: list[Lift] = []

    def message(self, group: str) -> GroupSettings:
        return GroupSettings(
            settings=self.version,
            group=group,
            issued=self.issued,
            allow=[rule for _, rule in _numbered_rules(self.allow)],
            rules=[rule for _, rule in _numbered_rules(self.rules)],
            lifts=self.lifts,
        )


def current(store: Store) -> Published:
    return msgspec.convert(store.note(_NOTE, {}), Published)


def last_issued(store: Store) -> float:
    """Cheap enough to poll."""
    return float(store.note(_ISSUED_NOTE, 0))


def publish(store: Store, allow: str, rules: str, based_on: int | None = None) -> int:
    """Replaces both lists, and gives the version. `based_on` is the version that the operator was editing."""
    allow = _tidied(allow)
    rules = _tidied(rules)
    model_classes = versions.current(store).bundle.manifest.classes if versions.current_version(store) else []
    classes = list(dict.fromkeys([*model_classes, *class_names()]))
    _check("the allow-list", allow, lambda text: Rule.parse(text, classes))
    _check("the rules", rules, PolicyRule.parse)
    with store:
        before = current(store)
        followed = [status.issued for status in _statuses(store).values() if status]
        if (allow, rules) == (before.allow, before.rules) and max(followed, default=0) <= before.issued:
            return before.version
        if based_on is not None and based_on < before.edited:
            raise UserError(f"the settings were changed meanwhile, in version {before.edited}; look at those first")
        return _add_version(store, msgspec.structs.replace(before, allow=allow, rules=rules, edited=before.version + 1))


def add_lifts(store: Store, blocks: Iterable[tuple[str, str]]) -> None:
    """Takes each block's responder and alert id."""
    with store:
        before = current(store)
        now = time.time()
        just_asked = {(lift.responder, lift.alert_id) for lift in before.lifts if lift.issued > now - REPEAT_SECONDS}
        if new := set(blocks) - just_asked:
            lifts = [Lift(responder=name, alert_id=alert_id, issued=now) for name, alert_id in sorted(new)]
            _add_version(store, msgspec.structs.replace(before, lifts=before.lifts + lifts))


def holders(store: Store) -> list[dict[str, Any]]:
    """Each agent and responder, and whether it follows the current version. Those that do not come first."""
    issued = last_issued(store)
    rows = [_holder(agent.name, "agent", agent.status.settings, agent.silent, issued) for agent in agents.every(store)]
    for responder in responders.every(store):
        rows.append(_holder(responder.name, responder.report.kind, responder.report.settings, responder.silent, issued))
    return sorted(rows, key=lambda row: row["state"] == "applied")


def lagging_names(store: Store, issued: float) -> set[str]:
    return {name for (name, _), status in _statuses(store).items() if status and status.issued < issued}


def _statuses(store: Store) -> dict[tuple[str, str], SettingsStatus | None]:
    statuses = {(agent.name, "agent"): agent.status.settings for agent in agents.every(store)}
    return statuses | {(found.name, found.report.kind): found.report.settings for found in responders.every(store)}


def _holder(name: str, role: str, status: SettingsStatus | None, silent: bool, issued: float) -> dict[str, Any]:
    if status is None:
        state, reason = "unable", "it has no --trust, or its software is too old"
    elif status.issued == issued:
        state, reason = "applied", ""
    elif status.issued > issued:
        state, reason = "refused", "it follows settings that are newer than this trainer's; publish again"
    elif status.refused == issued:
        state, reason = "refused", status.refusal
    else:
        state, reason = "waiting", "it is silent" if silent else ""
    version = status.version if status else 0
    return {"name": name, "role": role, "version": version, "state": state, "reason": reason, "silent": silent}


def _add_version(store: Store, draft: Published) -> int:
    now = time.time()
    published = msgspec.structs.replace(
        draft,
        version=draft.version + 1,
        issued=max(now, draft.issued + _MIN_STEP_SECONDS),
        lifts=[lift for lift in draft.lifts if lift.issued > now - LIFT_SECONDS][-MAX_LIFTS:],
    )
    store.set_note(_NOTE, published)
    store.set_note(_ISSUED_NOTE, published.issued)
    return published.version


def _tidied(text: str) -> str:
    """A browser ends lines with CR LF, which must not count as a change."""
    return "\n".join(line.rstrip() for line in text.splitlines()).rstrip()


def _numbered_rules(text: str) -> list[tuple[int, str]]:
    lines = enumerate((line.partition("#")[0].strip() for line in text.splitlines()), 1)
    return [(number, rule) for number, rule in lines if rule]


def _check(what: str, text: str, parse: Callable[[str], object]) -> None:
    rules = _numbered_rules(text)
    if len(rules) > MAX_RULES or len(text) > MAX_CHARACTERS:
        raise UserError(f"{what}: the limit is {MAX_RULES:,} rules and {MAX_CHARACTERS:,} characters")
    for number, rule in rules:
        try:
            if len(rule) > MAX_TEXT:
                raise UserError(f"a rule has at most {MAX_TEXT} characters; split it in two")
            parse(rule)
        except UserError as error:
            raise UserError(f"{what}, line {number}: {error}") from None
