"""`edgeids enroll`, `edgeids aggregate` and `edgeids demo`."""

from pathlib import Path
from typing import Any

import click

from edgeids_agent.cli import options
from edgeids_agent.cli.options import setting
from edgeids_trainer.cli.shared import correlating, state_dir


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
    help="The partitions of its own topics. No more workers than this have work.",
)
@setting("--replicas", type=click.IntRange(1), default=1, help="The replicas of its own topics.")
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
