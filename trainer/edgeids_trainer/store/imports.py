"""Takes a bundle from a file as the group's new base model."""

from edgeids_models.bundle import Bundle
from edgeids_models.inference.corrections import entries_of, with_entries
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import labels, trials, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.versions import Draft
from edgeids_trainer.training import roles
from edgeids_trainer.training.kit import Kit, kit_path

BY_HAND = "published by hand"


def start_from(store: Store, path: str) -> int:
    """Records the model that agents already run, without publishing it."""
    bundle, kit = _read(path)
    data = {"rows": bundle.manifest.metrics.get("rows")}
    draft = Draft(bundle=bundle, cause="the trainer's first model", base=None, parent=None, data=data, kit=kit)
    return versions.add_first(store, draft)


def publish(store: Store, path: str, skip_trial: bool = False) -> int:
    """The labels that stand go on standing: their entries are copied at once, and the rest are learnt again."""
    bundle, kit = _read(path)
    with store:
        parent = versions.current_version(store) or None
        held: roles.Holdings = {}
        if parent:
            bundle, held = _with_standing_entries(store, bundle, path)
        data = {"rows": bundle.manifest.metrics.get("rows")}
        draft = Draft(bundle=bundle, cause=BY_HAND, base=None, parent=parent, labels=held, data=data, kit=kit)
        return versions.add(store, draft, on_trial=bool(parent) and not skip_trial and trials.is_needed(store))


def _with_standing_entries(store: Store, bundle: Bundle, path: str) -> tuple[Bundle, roles.Holdings]:
    current = versions.current(store)
    kind = current.bundle.manifest.kind
    if bundle.manifest.kind != kind:
        raise UserError(f"{path} takes {bundle.manifest.kind}, and this group's models take {kind}")
    known = labels.all_ids(store)
    # A bundle that was exported from here may hold labels that have been withdrawn since.
    foreign = [entry for entry in entries_of(bundle) if entry.label_id not in known]
    standing = [entry for entry in entries_of(current.bundle) if entry.label_id in known]
    return roles.moved_to(bundle, with_entries(bundle, foreign + standing), current.labels)


def _read(path: str) -> tuple[Bundle, bytes | None]:
    """The bundle, and its kit if that is beside it. Both are checked."""
    bundle = Bundle.load(path).with_companions()
    Scorer(bundle)
    entries_of(bundle)
    kit = kit_path(path).read_bytes() if kit_path(path).exists() else None
    if kit:
        Kit.parse(kit, bundle)
    return bundle, kit
