"""The fleet's responders, each with its latest report."""

import time
from dataclasses import dataclass

import msgspec

from edgeids_streams.protocol.blocks import BlockReport
from edgeids_trainer.store.agents import MAX_AGENTS, SILENT_SECONDS
from edgeids_trainer.store.database import Store

MAX_KINDS = 4  # Under one name.
FORGET_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Responder:
    name: str
    seen: float
    report: BlockReport

    @property
    def silent(self) -> bool:
        return not self.report.running or time.time() - self.seen > SILENT_SECONDS


def record_report(store: Store, name: str, report: BlockReport) -> None:
    others = store.value("SELECT count(*) FROM responders WHERE name != ?", name)
    other_kinds = store.value("SELECT count(*) FROM responders WHERE name = ? AND kind != ?", name, report.kind)
    if others >= MAX_AGENTS or other_kinds >= MAX_KINDS:
        raise ValueError("the fleet is at its limit of responders")
    body = msgspec.json.encode(report)
    store.insert("responders", "REPLACE", name=name, kind=report.kind, seen=time.time(), report=body)


def every(store: Store) -> list[Responder]:
    return [
        Responder(row["name"], row["seen"], msgspec.json.decode(row["report"], type=BlockReport))
        for row in store.rows("SELECT name, seen, report FROM responders ORDER BY name, kind")
    ]


def prune(store: Store) -> None:
    store.run("DELETE FROM responders WHERE seen < ?", time.time() - FORGET_SECONDS)
