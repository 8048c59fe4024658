"""Revoking a label and rolling back a model.

Each is one transaction, after which the current model holds no withdrawn label. Nothing waits for a retraining, so
nothing is lost if one is running or dies. Any label that the change takes out of a network is then pending again.
"""

import time
from dataclasses import replace

from edgeids_streams.protocol.commands import Standing
from edgeids_streams.protocol.messages import Label
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import agents, commands, labels, samples, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.versions import Draft, Version
from edgeids_trainer.training import roles
from edgeids_trainer.training.corrections import REPLAYED


def revoke(store: Store, label_id: str) -> None:
    with store:
        label = labels.stored(store, label_id)
        if label is None:
            raise UserError(f"there is no label {label_id}")
        if label["withdrawn"] == labels.REVOKED:
            return
        labels.revoke(store, label_id)
        commands.cancel(store, label_id)
        if label["label"] != REPLAYED:
            _tell_revoked(store, label["agent"], label_id)
        remove_withdrawn_labels(store, f"label {label_id} was revoked")


def remove_withdrawn_labels(store: Store, cause: str) -> None:
    """Replaces the current model, and the one on trial, if it holds a withdrawn label."""
    with store:
        withdrawn = labels.withdrawn_ids(store)
        number = versions.version_on_trial(store)
        on_trial = versions.find(store, number) if number else None
        current = versions.current(store)
        if _is_changed_by(current, withdrawn):
            _publish(store, _without(store, current, withdrawn, cause))
        if on_trial is None:
            return
        if _is_changed_by(on_trial, withdrawn) or versions.version_on_trial(store) is None:
            versions.withdraw(store, on_trial.number, cause)
            if on_trial.base == on_trial.number:  # No retraining would bring back what the operator published.
                _put_on_trial_again(store, on_trial, withdrawn)


def roll_back(store: Store, number: int | None = None) -> int:
    """Publishes an earlier version under a new number. Of the labels that models have held, exactly its own stand."""
    with store:
        target = versions.find(store, number or _default_target(store))
        if target.stage != versions.PUBLISHED:
            raise UserError(f"version {target.number} was never published, so there is no going back to it")
        _change_standing(store, *changes_of_rollback(store, target))
        revoked = labels.withdrawn_ids(store, labels.REVOKED)
        return _publish(store, _without(store, target, revoked, rollback_cause(target.number)))


def rollback_cause(number: int) -> str:
    return f"rollback to version {number}"


def changes_of_rollback(store: Store, target: Version) -> tuple[set[str], set[str]]:
    """The labels that a rollback to this version sets aside, and those that it restores."""
    on_trial = versions.labels_in(store, versions.version_on_trial(store))
    held_once = labels.ever_published(store)
    held_once |= {label for label, holding in on_trial.items() if holding.role != roles.AGREES}
    set_aside = held_once - target.labels.keys() - labels.withdrawn_ids(store)
    return set_aside, labels.withdrawn_ids(store, labels.ROLLED_BACK) & target.labels.keys()


def _default_target(store: Store) -> int:
    """While a candidate is on trial, that is what a rollback takes back."""
    if versions.version_on_trial(store):
        return versions.current_version(store)
    parent = versions.current(store).parent
    if parent is None or not versions.is_published(store, parent):
        raise UserError("there is no earlier model to go back to")
    return parent


def _is_changed_by(version: Version, label_ids: set[str]) -> bool:
    roles_held = {version.labels[label].role for label in label_ids & version.labels.keys()}
    return bool(roles_held - {roles.AGREES, roles.FOLLOWS})


def _without(store: Store, version: Version, label_ids: set[str], cause: str) -> Draft:
    bundle = version.bundle
    held = {label: holding for label, holding in version.labels.items() if label not in label_ids}
    if _is_changed_by(version, label_ids):
        bundle, held = roles.without(bundle, version.labels, label_ids, versions.find(store, version.base).bundle)
    return Draft(bundle=bundle, cause=cause, base=version.base, parent=version.parent, labels=held)


def _publish(store: Store, draft: Draft) -> int:
    samples.distrust_earlier(store)
    return versions.add(store, replace(draft, undoes=True))


def _put_on_trial_again(store: Store, imported: Version, withdrawn: set[str]) -> None:
    draft = replace(
        _without(store, imported, withdrawn, imported.cause),
        base=None,
        parent=versions.current_version(store),
        kit=versions.kit_bytes(store, imported.number),
    )
    versions.add(store, draft, on_trial=True)


def _change_standing(store: Store, set_aside: set[str], restored: set[str]) -> None:
    to_be_told = set()
    for label_id in sorted(set_aside | restored):
        labels.set_rolled_back(store, label_id, label_id in set_aside)
        label = labels.stored(store, label_id)
        if label is None or label["label"] != BENIGN:
            continue
        if label_id in set_aside:
            _tell_revoked(store, label["agent"], label_id)
        else:
            to_be_told.add(label["agent"])
    for name in sorted(to_be_told):
        agent = agents.find(store, name)
        if agent is None or agent.status.takes_commands:
            commands.send(store, name, Standing(labels=labels.standing_false_alarms(store, name)))


def _tell_revoked(store: Store, agent: str, label_id: str) -> None:
    commands.send_label(store, agent, Label(format=1, id=commands.new_id(), issued=time.time(), revokes=label_id))
