"""`edgeids feedback` and `edgeids labels`."""

import time
from pathlib import Path
from typing import Any

import click

from edgeids_agent.cli import options
from edgeids_agent.cli.options import setting
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.cli.shared import local_time, send_now, state_dir


@click.command()
@click.argument("label")
@click.option("--alert", metavar="ID", help="The alert that the label is for.")
@click.option("--agent", metavar="NAME", help="The agent that saw the host.")
@click.option("--host", metavar="IP", help="The host whose flows the label is for.")
@click.option("--since", metavar="TIME", help="An ISO date and time, epoch seconds, or an age such as 2h.")
@click.option("--until", metavar="TIME")
@setting("--wait", type=click.FloatRange(0), default=10, metavar="SECONDS", help="How long to wait for the agent.")
@state_dir
@options.broker(required=False)
@options.common
def feedback(
    label: str,
    alert: str | None,
    agent: str | None,
    host: str | None,
    since: str | None,
    until: str | None,
    wait: float,
    state_dir: Path,
    broker: Any,
) -> None:
    """Correct an alert, or report a missed attack. LABEL is benign (or wrong), right, or a class."""
    from edgeids_trainer.store import incidents, labels
    from edgeids_trainer.store.database import Store

    store = Store(state_dir)
    for _ in range(20):  # The trainer may be a moment behind the subscriber that saw the alert.
        if alert and not incidents.find(store, alert):
            time.sleep(0.1)
    label_id = labels.give(store, label, alert, agent, host, since, until)
    send_now(store, broker)
    deadline = time.monotonic() + wait
    while (found := labels.find(store, label_id))["state"] == labels.WAITING and time.monotonic() < deadline:
        time.sleep(0.05)
    if found["state"] == labels.UNANSWERED:
        raise UserError(f"{found['agent']} could not take label {label_id}: {found['note']}")
    if found["state"] == labels.WAITING:
        click.echo(
            f"Label {label_id} waits for {found['agent']}, which has not answered. "
            "It needs --trust, and the trainer running."
        )
    else:
        click.echo(f"{found['agent']} took label {label_id}, and answered with {found['row_count']} rows.")


@click.group()
def labels() -> None:
    """List and revoke labels."""


@labels.command("list")
@state_dir
@options.common
def list_labels(state_dir: Path) -> None:
    """Each label, and what became of it."""
    from edgeids_trainer.evaluation.terminal import print_tables
    from edgeids_trainer.store import labels as stored
    from edgeids_trainer.store.database import Store

    keys = ("agent", "alert_id", "host", "label", "state", "used_in", "note")
    rows = [
        [label["id"], local_time(label["issued"]), *(str(label[key] or "") for key in keys)]
        for label in stored.listing(Store(state_dir), limit=-1)
    ]
    print_tables(
        {
            "Labels": [
                ["Id", "Issued", "Agent", "Alert", "Host", "Label", "State", "In version", "Note"],
                *rows,
            ]
        }
    )


@labels.command()
@click.argument("label_id", metavar="ID")
@state_dir
@options.broker(required=False)
@options.common
def revoke(label_id: str, state_dir: Path, broker: Any) -> None:
    """Take a label back: its quieting ends, and a model is trained without it."""
    from edgeids_trainer.store import labels as stored
    from edgeids_trainer.store.database import Store

    store = Store(state_dir)
    stored.revoke(store, label_id)
    send_now(store, broker)
    click.echo(f"Label {label_id} is revoked.")
