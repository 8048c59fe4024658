"""The group's models: every version published, and every candidate refused."""

import time
from typing import Any

import msgspec

from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.brokers.interface import MAX_PUBLISHED
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store.database import Store
from edgeids_trainer.training.kit import Kit, kit_path

MAX_KEPT = 100
MAX_LEAP = 1000
_ENVELOPE = 1024  # The signature, and the broker's own headers.


def current(store: Store) -> tuple[dict[str, Any], Bundle]:
    return find(store, None)


def find(store: Store, version: int | None) -> tuple[dict[str, Any], Bundle]:
    query = "SELECT version, base, bundle FROM models WHERE version = ifnull(?, (SELECT max(version) FROM models))"
    found = store.row(query, version)
    if found is None:
        raise UserError(f"there is no model version {version}" if version else "the trainer has no model yet")
    return found, Bundle.parse(found["bundle"])


def base_of(store: Store, version: int) -> tuple[Bundle, Kit]:
    """Retraining always starts from the last model that was brought in, so errors cannot build up."""
    bundle = find(store, version)[1]
    kit = store.value("SELECT kit FROM models WHERE version = ?", version)
    if kit is None:
        raise UserError(f"version {version} came without its kit, so it cannot be retrained")
    return bundle, Kit.parse(kit, bundle)


def current_version(store: Store) -> int:
    """The version that the group's agents should run, or 0 before there is one."""
    return int(store.value("SELECT max(version) FROM models") or 0)


def start_from(store: Store, path: str) -> int:
    """Records the model that agents already run, without publishing it."""
    return import_bundle(store, path, publish=False)


def import_bundle(store: Store, path: str, publish: bool = True) -> int:
    """Takes a bundle, and its kit if that is beside it. Unpublished, it stands for what agents already run."""
    bundle = Bundle.load(path)
    Scorer(bundle)
    kit = kit_path(path).read_bytes() if kit_path(path).exists() else None
    if kit:
        Kit.parse(kit, bundle)
    with store:
        if (
            store.value("SELECT count(version) FROM models")
            and (kind := current(store)[1].manifest.kind) != bundle.manifest.kind
        ):
            raise UserError(f"{path} takes {bundle.manifest.kind}, and this group's models take {kind}")
        cause = "published by hand" if publish else "the trainer's first model"
        version = add(store, bundle, cause, None, {"rows": bundle.manifest.metrics.get("rows")}, {}, publish)
        store.run("UPDATE models SET kit = ? WHERE version = ?", kit, version)
        store.run("UPDATE labels SET state = 'taken', used_in = NULL WHERE state = 'learnt'")  # It knows none of them.
    return version


def add(
    store: Store,
    bundle: Bundle,
    cause: str,
    base: int | None,
    data: dict[str, Any],
    figures: dict[str, Any],
    publish: bool = True,
) -> int:
    """Gives the bundle the next version. The outbox signs and sends it."""
    version = _next_version(store) if publish else bundle.manifest.version
    body = bundle.changed(version=version).to_bytes()
    if publish and len(body) > (limit := store.note("max_message", MAX_PUBLISHED)) - _ENVELOPE:
        raise UserError(f"the bundle is {len(body):,} bytes, over the broker's message limit of {limit:,}")
    facts = {
        "data": msgspec.json.encode(data),
        "figures": msgspec.json.encode(figures),
        "sent": None if publish else -1,
    }
    store.insert(
        "models",
        version=version,
        created=time.time(),
        cause=cause,
        recipe=bundle.manifest.recipe,
        base=base or version,
        bundle=body,
        **facts,
    )
    return version


def _next_version(store: Store) -> int:
    """Above what agents report too, so that a trainer restored from a backup is still obeyed."""
    latest = store.value("SELECT max(version) FROM models") or 1
    running = "SELECT json_extract(CAST(status AS TEXT), '$.model_version') AS version FROM agents"
    return 1 + max(
        latest, store.value(f"SELECT max(version) FROM ({running}) WHERE version < ?", latest + MAX_LEAP) or 0
    )


def refuse(store: Store, cause: str, reason: str, data: dict[str, Any], figures: dict[str, Any]) -> None:
    store.insert(
        "models",
        created=time.time(),
        cause=cause,
        refusal=reason,
        data=msgspec.json.encode(data),
        figures=msgspec.json.encode(figures),
    )


def roll_back(store: Store, version: int | None = None) -> int:
    """Publishes an old model under a new number. The labels that were learnt since are set aside."""
    with store:
        version = version or store.value("SELECT version FROM models ORDER BY version DESC LIMIT 1 OFFSET 1")
        if version is None:
            raise UserError("there is no earlier model to go back to")
        old, bundle = find(store, version)
        store.run("UPDATE labels SET state = 'rolled back' WHERE state = 'learnt' AND used_in > ?", version)
        return add(store, bundle, f"rollback to version {version}", old["base"], {}, {})


def listing(store: Store) -> list[dict[str, Any]]:
    query = (
        "SELECT version, created, cause, recipe, refusal, data, figures, length(bundle) AS bytes "
        "FROM models ORDER BY rowid DESC"
    )
    return [one | {key: msgspec.json.decode(one[key]) for key in ("data", "figures")} for one in store.rows(query)]


def ask_to_retrain(store: Store) -> None:
    store.set_note("retrain", "asked for")


def prune(store: Store) -> None:
    for kind in ("version IS NULL", "version NOT IN (SELECT base FROM models WHERE base != version)"):
        store.run(
            f"DELETE FROM models WHERE rowid IN "
            f"(SELECT rowid FROM models WHERE {kind} ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            MAX_KEPT,
        )
