"""The fleet's blocks, as its responders last reported them, and lifting them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from edgeids_streams.records import addresses
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import connection, group_settings
from edgeids_trainer.store import responders as reports
from edgeids_trainer.store.database import Store


def responders(store: Store) -> list[dict[str, Any]]:
    return [
        {
            "name": responder.name,
            "kind": responder.report.kind,
            "seen": responder.seen,
            "silent": responder.silent,
            "mode": responder.report.mode,
            "software": responder.report.software_version,
            "blocks": responder.report.total,
            "unlisted": max(responder.report.total - len(responder.report.blocks), 0),
        }
        for responder in reports.every(store)
    ]


def listing(store: Store) -> list[dict[str, Any]]:
    """The blocks that have not expired, newest first. Their times are by this machine's clock."""
    lifting = {(lift.responder, lift.alert_id) for lift in group_settings.current(store).lifts}
    connected = connection.current(store).connected
    now = time.time()
    rows = []
    for responder in reports.every(store):
        report = responder.report
        clock_offset = responder.seen - report.time
        for block in report.blocks:
            if block.until + clock_offset <= now:
                continue
            row = msgspec.to_builtins(block) | {
                "responder": responder.name,
                "kind": report.kind,
                "since": block.since + clock_offset,
                "until": block.until + clock_offset,
                "lifting": (responder.name, block.alert_id) in lifting,
                "can_lift": report.settings is not None,
            }
            if block.state != "only logged" and (responder.silent or not connected):
                reason = "its responder is silent" if connected else "the trainer cannot reach the broker"
                row |= {"state": "not verified", "reason": reason}
            rows.append(row)
    return sorted(rows, key=lambda row: -row["since"])


def lift(store: Store, responder: str, alert_id: str) -> int:
    """Asks a responder to lift its blocks for an alert, and gives their number."""
    rows = [row for row in listing(store) if (row["responder"], row["alert_id"]) == (responder, alert_id)]
    if not rows:
        raise UserError(f"{responder} has no block for the alert {alert_id}; it may have ended")
    _lift(store, rows)
    return len(rows)


def lift_matching(store: Store, targets: Sequence[str]) -> dict[str, int]:
    """Each target is an address or an alert's id. Gives the number of blocks that each has."""
    rows = listing(store)
    found = {target: [row for row in rows if _canonical(target) in (row["src"], row["alert_id"])] for target in targets}
    _lift(store, [row for matching in found.values() for row in matching])
    return {target: len(matching) for target, matching in found.items()}


def _canonical(target: str) -> str:
    with suppress(ValueError):
        return addresses.canonical(target.strip())
    return target.strip()


def _lift(store: Store, rows: list[dict[str, Any]]) -> None:
    for row in rows:
        if not row["can_lift"]:
            raise UserError(f"the responder {row['responder']} has no --trust; use `edgeids respond lift` there")
    group_settings.add_lifts(store, [(row["responder"], row["alert_id"]) for row in rows])
