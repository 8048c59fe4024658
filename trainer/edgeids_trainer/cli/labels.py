"""`edgeids feedback` and `edgeids labels`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeids_agent import options
from edgeids_agent.options import setting
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.cli.shared import local_time, send_now, state_dir

if TYPE_CHECKING:
    from edgeids_trainer.store.database import Store
    from edgeids_trainer.store.label_requests import LabelPreview

ALERT_DELAY_SECONDS = 2  # The trainer may be a moment behind the subscriber that saw the alert.
POLL_SECONDS = 0.05


@click.command()
@click.argument("label")
@click.option("--alert", metavar="ID", help="The alert that the label is for.")
@click.option("--agent", metavar="NAME", help="The agent that saw the host.")
@click.option("--host", metavar="IP", help="The host whose flows the label is for.")
@click.option("--since", metavar="TIME", help="An ISO date and time, epoch seconds, or an age such as 2h.")
@click.option("--until", metavar="TIME", help="The end of the time range; by default, now.")
@click.option("--to", metavar="DESTINATION", help="Only the host's flows to this address, network or domain.")
@click.option("--port", type=click.IntRange(0, 65535), help="Only the host's flows to this port.")
@click.option("--everywhere", is_flag=True, help="Let it reach every device and destination, for a scan or flood too.")
@click.option("--dry-run", is_flag=True, help="Show the flows and the label's reach, and change nothing.")
@setting("--wait", type=click.FloatRange(0), default=10, metavar="SECONDS", help="How long to wait for the agent.")
@state_dir
@options.broker(required=False)
@options.common
def feedback(dry_run: bool, wait: float, state_dir: Path, broker: Any, **asked: Any) -> None:
    """Correct an alert, or report a missed attack. LABEL is benign (or wrong), right, or a class."""
    from edgeids_trainer.store import incidents, label_requests, moments
    from edgeids_trainer.store.database import Store

    store = Store(state_dir)
    for bound in ("since", "until"):  # Commands print local times, so they read them too.
        moment = moments.parse(asked[bound], zone=None)
        asked[bound] = None if moment is None else f"{moment:.6f}"
    request = label_requests.LabelRequest(**asked)
    deadline = time.monotonic() + ALERT_DELAY_SECONDS
    while request.alert and not incidents.find(store, request.alert) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    if dry_run:
        pending = label_requests.PendingPreview(store, request)
        send_now(store, broker)
        _print_preview(pending.result(wait))
    else:
        label_id = label_requests.give(store, request)
        send_now(store, broker)
        _print_answer(store, label_id, wait)


def _print_preview(preview: "LabelPreview") -> None:
    from edgeids_trainer.evaluation.terminal import print_tables

    rows = [
        [
            options.printable(conversation.destination),
            options.printable(conversation.domain),
            conversation.service,
            str(conversation.flows),
            "yes" if conversation.chosen else "no",
            options.printable(conversation.reason),
        ]
        for conversation in preview.conversations
    ]
    if rows:
        print_tables({"Conversations": [["Destination", "Domain", "Service", "Flows", "Labelled", "Why"], *rows]})
    click.echo(options.printable(preview.reach))
    click.echo(f"Nothing was changed. {preview.agent} would answer this label with {preview.rows} rows.")


def _print_answer(store: "Store", label_id: str, wait: float) -> None:
    from edgeids_trainer.store import label_progress
    from edgeids_trainer.store.labels import UNANSWERED, WAITING

    deadline = time.monotonic() + wait
    while (label := label_progress.find(store, label_id))["state"] == WAITING and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    if label["state"] == UNANSWERED:
        raise UserError(f"{label['agent']} could not take label {label_id}: {label['note']}")
    if label["state"] == WAITING:
        click.echo(f"Label {label_id} waits for {label['agent']}: {label['note']}. The trainer must be running too.")
        return
    click.echo(f"{label['agent']} took label {label_id}, and answered with {label['row_count']} rows.")
    if label["reach"]:
        click.echo(label["reach"], err=True)


@click.group()
def labels() -> None:
    """List and revoke labels."""


@labels.command("list")
@state_dir
@options.common
def list_labels(state_dir: Path) -> None:
    """Each label, and what became of it."""
    from edgeids_trainer.evaluation.terminal import print_tables
    from edgeids_trainer.store import label_progress
    from edgeids_trainer.store.database import Store

    keys = ("agent", "alert_id", "host", "label", "state", "used_in", "note")
    rows = [
        [label["id"], local_time(label["issued"]), *(options.printable(str(label[key] or "")) for key in keys)]
        for label in label_progress.listing(Store(state_dir), limit=-1)
    ]
    print_tables(
        {"Labels": [["Id", "Issued", "Agent", "Alert", "Host", "Label", "State", "In version", "Note"], *rows]}
    )


@labels.command()
@click.argument("label_id", metavar="ID")
@state_dir
@options.broker(required=False)
@options.common
def revoke(label_id: str, state_dir: Path, broker: Any) -> None:
    """Take a label back: its quieting ends, and a model without it is published at once."""
    from edgeids_trainer.store import undo, versions
    from edgeids_trainer.store.database import Store

    store = Store(state_dir)
    with store:
        before = versions.current_version(store)
        undo.revoke(store, label_id)
        after = versions.current_version(store)
    send_now(store, broker)
    click.echo(f"Label {label_id} is revoked.")
    if after != before:
        click.echo(f"Version {after}, which is without it, is published.")
