"""The gateway's commands: scan, agent, test-alert and replay."""

from pathlib import Path
from typing import Any

import click

from edgeids_agent import options
from edgeids_agent.options import setting
from edgeids_streams.runtime.errors import UserError

files = click.argument("files", nargs=-1, required=True, metavar="FILE...")


@click.command()
@files
@setting("--verdicts", is_flag=True, help="Print a verdict for each flow or row, in place of alerts.")
@setting(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    help="Also write the devices and incidents as one web page.",
)
@options.detecting
@options.reading
@options.common
def scan(**settings: Any) -> None:
    """Find attacks in files or folders of flows, names or packets. `-` is standard input."""
    from edgeids_agent.cli.scan import scan_files

    scan_files(**settings)


@click.command()
@options.name
@options.group
@setting(
    "--source",
    multiple=True,
    metavar="URL",
    help="A file to follow, conntrack://, netflow://HOST:PORT, interface://NAME, names://INTERFACE or a broker.",
)
@setting(
    "--exporter",
    multiple=True,
    metavar="CIDR[,sampling=N]",
    help="Who may send NetFlow; with none, loopback alone. N replaces the sampling rate that it announces.",
)
@options.outputs
@setting("--state-dir", type=click.Path(file_okay=False, path_type=Path), help="Where the agent keeps its state.")
@setting("--spool-mb", type=click.FloatRange(0.01), default=16, help="The most megabytes of unsent messages to keep.")
@setting("--trust", multiple=True, metavar="KEY", help="A trainer's public key, to take its models and labels.")
@setting("--pin", type=click.IntRange(1), metavar="VERSION", help="Take no model but this one.")
@setting("--samples-mb", type=click.FloatRange(0), default=5, help="Megabytes of samples to send the trainer each day.")
@setting(
    "--devices-mb",
    type=click.FloatRange(0),
    default=10,
    help="Megabytes of device summaries to send the trainer each day; 0 for none.",
)
@setting("--quieting/--no-quieting", default=True, help="Whether a benign label suppresses its behaviour at once.")
@setting("--replayed-labels", is_flag=True, help="Send feedback where records carry a true label.")
@options.leases
@setting(
    "--silence",
    type=click.FloatRange(0),
    default=900,
    metavar="SECONDS",
    help="How long a source may be silent before an alert; 0 for no limit.",
)
@setting(
    "--metrics",
    default="127.0.0.1:9464",
    metavar="HOST:PORT",
    help="Where Prometheus metrics are served, or off.",
)
@click.option("--check", is_flag=True, help="Test the settings, the model, the broker and the outputs, and stop.")
@options.detecting
@options.reading
@options.broker(required=False)
@options.common
def agent(check: bool, broker: Any, **values: Any) -> None:
    """Score flows as they come, and send alerts."""
    from edgeids_streams.runtime.timers import stop_signals

    # Before the slow imports, so that a signal during them is still a clean stop.
    stopping = None if check else stop_signals()
    from edgeids_agent.settings import AgentSettings

    values["state_dir"] = values["state_dir"] or options.default_state(f"agent-{values['name']}")
    settings = AgentSettings(broker=broker if broker.url else None, access=broker, **values)
    if not (settings.broker or settings.source):
        raise UserError("the agent needs a --broker, or a --source to read")
    if stopping is None:
        from edgeids_agent.cli.check import check_agent

        raise SystemExit(0 if check_agent(settings) else 1)
    from edgeids_agent.app import run_agent

    run_agent(settings, stopping)


@click.command("test-alert")
@options.name
@options.outputs
@options.common
def test_alert(name: str, outputs: Any) -> None:
    """Send a made-up alert to each output. It takes an agent's or a trainer's --config."""
    from edgeids_agent.cli.try_outputs import send_test_alert

    raise SystemExit(0 if send_test_alert(outputs, name) else 1)


@click.command()
@files
@options.name
@setting(
    "--rate",
    type=click.FloatRange(0),
    metavar="N",
    help="Records a second; by default, as fast as the broker takes them.",
)
@options.reading
@options.broker()
@options.common
def replay(**settings: Any) -> None:
    """Publish the flows or rows in files to a gateway's flows topic."""
    from edgeids_agent.cli.replay import replay_files

    replay_files(**settings)
