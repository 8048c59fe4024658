"""`edgeids enroll`, `edgeids unenroll`, `edgeids aggregate` and `edgeids demo`."""

from pathlib import Path
from typing import Any

import click

from edgeids_agent import options
from edgeids_agent.options import setting
from edgeids_trainer.cli.shared import correlating, state_dir

_mosquitto_dir = setting(
    "--mosquitto-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the broker's passwords and acl files are; by default, in the state folder.",
)


def _enrolment(broker: Any, state_dir: Path, mosquitto_dir: Path | None) -> Any:
    import socket
    from dataclasses import replace

    from edgeids_trainer.fleet.enrolment import Enrolment
    from edgeids_trainer.fleet.mosquitto_files import MosquittoFiles

    broker = replace(broker, url=broker.url or f"mqtts://{socket.gethostname()}")
    return Enrolment(broker, state_dir, MosquittoFiles(mosquitto_dir or state_dir / "mosquitto"))


_enrolling = options.gathered("enrolment", _enrolment, state_dir, _mosquitto_dir, options.broker(required=False))


@click.command()
@click.argument("name", callback=options.checked_name)
@click.option(
    "-o", "--out", type=click.Path(path_type=Path), metavar="DIR", help="Where its files go; by default ./NAME."
)
@click.option("--subscriber", is_flag=True, help="Make an account that can only read alerts, in place of a gateway's.")
@click.option("--replace", is_flag=True, help="Give a name that is enrolled a new password. The old one stops working.")
@options.group
@options.console_url
@_enrolling
@options.common
def enroll(
    name: str, out: Path | None, subscriber: bool, replace: bool, group: str, console_url: str | None, enrolment: Any
) -> None:
    """Write a new gateway's configuration, broker account, ACL entry and trust key.

    The names `trainer` and `responder` make those programs' accounts.
    """
    out = out or Path(name)
    if subscriber:
        steps = enrolment.enroll_subscriber(name, out, replace)
    elif name == "responder":
        steps = enrolment.enroll_responder(group, out, replace)
    elif name == "trainer":
        steps = enrolment.enroll_trainer(out, replace)
    else:
        steps = enrolment.enroll_gateway(name, group, out, console_url, replace)
    click.echo("\n".join([f"{name} will connect to {enrolment.broker}.", *steps]))


@click.command()
@click.argument("name", callback=options.checked_name)
@_enrolling
@options.common
def unenroll(name: str, enrolment: Any) -> None:
    """Remove a gateway's or a subscriber's broker account and ACL entry."""
    click.echo("\n".join(enrolment.remove(name)))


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
