"""The commands that run at the centre."""

import secrets
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from edgeids_agent.cli import options
from edgeids_agent.cli.options import setting
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.cli.learning import need_trainer_extra

state_dir = options.state_dir("trainer")


def _correlation(fleet_gateways: int, fleet_window: float) -> Any:
    from edgeids_trainer.fleet.correlation import Correlation

    return Correlation(fleet_gateways, fleet_window)


correlating = options.gathered(
    "correlation",
    _correlation,
    setting("--fleet-gateways", type=click.IntRange(2), default=3, help="How many gateways make a fleet alert."),
    setting("--fleet-window", type=click.FloatRange(1), default=600, metavar="SECONDS", help="Within what time."),
)


def send_now(store: Any, settings: Any) -> None:
    """Sends what waits in the outbox. With no --broker, the running trainer does."""
    from edgeids_streams import brokers
    from edgeids_streams.runtime.inbox import Inbox
    from edgeids_streams.runtime.problems import Problems
    from edgeids_trainer.service import outbox

    if settings.url:
        session = brokers.Session(f"edgeids-command-{secrets.token_hex(4)}", durable=False)
        with closing(brokers.connect(settings, session, Inbox(), Problems())) as broker:
            broker.wait_until_connected()
            for receipt in outbox.send(store, broker):
                broker.confirm(receipt)


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


@click.command()
@state_dir
@options.group
@setting(
    "--model",
    default="builtin",
    metavar="BUNDLE",
    help="The model to start from. Its kit must be beside it.",
)
@setting("--retrain-after", type=click.IntRange(1), default=1, metavar="N", help="Retrain at so many corrections.")
@setting("--retrain-hours", type=click.FloatRange(0), default=24, help="Retrain this often as well; 0 for never.")
@setting("--replayed-labels", is_flag=True, help="Take feedback that answers no label, from replayed data sets.")
@setting("--sample-rows", type=click.IntRange(1), default=200_000, help="The most that the sample buffer holds.")
@setting("--sample-days", type=click.FloatRange(0), default=14, help="For how long.")
@setting("--incident-rows", type=click.IntRange(1), default=100_000, help="The most incidents that are kept.")
@setting("--incident-days", type=click.FloatRange(0), default=90, help="For how long.")
@setting(
    "--max-message",
    type=click.IntRange(2048),
    default=1_000_000,
    metavar="BYTES",
    help="The broker's limit on a message.",
)
@setting(
    "--silence",
    type=click.FloatRange(0),
    default=300,
    metavar="SECONDS",
    help="When a silent agent raises an alert; 0 for never.",
)
@correlating
@setting("--console", default="127.0.0.1:8470", metavar="HOST:PORT", help="Where the console is served, or off.")
@options.broker()
@options.common
def trainer(**values: Any) -> None:
    """Gather samples and corrections, retrain, publish models, and serve the console."""
    from edgeids_streams.runtime.timers import stop_signals

    stopping = stop_signals()
    need_trainer_extra("The trainer")
    from edgeids_trainer.console import serve
    from edgeids_trainer.service.loop import Settings, Trainer

    service = Trainer(Settings(**values))
    serve(values["console"], values["state_dir"])
    service.run(stopping)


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
    from edgeids_trainer.evaluation.evaluate import print_tables
    from edgeids_trainer.store import labels as stored
    from edgeids_trainer.store.database import Store

    keys = ("agent", "alert_id", "host", "label", "state", "used_in", "note")
    rows = [
        [one["id"], when(one["issued"]), *(str(one[key] or "") for key in keys)]
        for one in stored.listing(Store(state_dir), limit=-1)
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


@click.command()
@click.argument("name", callback=options.checked_name)
@options.group
@state_dir
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the gateway's files go; by default ./NAME.",
)
@setting(
    "--mosquitto-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the broker's passwords and acl files are; by default, in the state folder.",
)
@options.broker(required=False)
@options.common
def enroll(name: str, group: str, state_dir: Path, out: Path | None, mosquitto_dir: Path | None, broker: Any) -> None:
    """Write a new gateway's configuration, broker account, ACL entry and trust key."""
    import socket
    from dataclasses import replace

    from edgeids_trainer.fleet import enrolment

    broker, folder = (
        replace(broker, url=broker.url or f"mqtts://{socket.gethostname()}"),
        mosquitto_dir or state_dir / "mosquitto",
    )
    steps = enrolment.enroll(name, group, broker, state_dir, out or Path(name), folder / "passwords", folder / "acl")
    click.echo("\n".join([f"{name} will connect to {broker}.", *steps]))


@click.command()
@correlating
@setting(
    "--partitions",
    type=click.IntRange(1),
    default=8,
    help="Of its own topics; the most workers that have work.",
)
@setting("--replicas", type=click.IntRange(1), default=1, help="Of its own topics.")
@setting(
    "--app-id",
    default="edgeids-aggregate",
    callback=options.checked_name,
    help="Workers with one id share the work.",
)
@options.broker()
@options.common
def aggregate(**settings: Any) -> None:
    """Thin the fleet's samples and raise fleet alerts, on Kafka."""
    import tempfile

    from edgeids_trainer.fleet import aggregation

    with tempfile.TemporaryDirectory() as folder:
        aggregation.aggregate(folder=folder, **settings)


@click.command()
@setting("--stay", is_flag=True, help="Keep running afterwards, so that you can use the console.")
def demo(stay: bool) -> None:
    """Run a broker, an agent and a trainer on made-up traffic, through one correction."""
    from edgeids_trainer.demo.run import run_demo

    run_demo(stay)
