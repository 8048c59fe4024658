"""`edgeids devices`: what the gateway knows of its devices, and the operator's say in it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeids_agent import options
from edgeids_agent.options import setting

if TYPE_CHECKING:
    from edgeids_agent.devices.site import Devices


def _agent_folder(state_dir: Path | None, name: str) -> Path:
    return state_dir or options.default_state(f"agent-{name}")


agent_folder = options.gathered(
    "folder",
    _agent_folder,
    setting("--state-dir", type=click.Path(file_okay=False, path_type=Path), help="Where the agent keeps its state."),
    options.name,
)
from_files = click.option(
    "--from",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Learn from this file or folder, in place of reading the agent's state.",
)
gateway_option = click.option("--gateway", metavar="NAME", help="Which gateway's, if the agent serves several.")
device_argument = click.argument("device")


def known_devices(folder: Path, paths: Sequence[str], detection: Any, expected: Any) -> "Devices":
    if not paths:
        from edgeids_agent.devices.stored import load_devices

        return load_devices(folder)
    from edgeids_agent.cli.scan import learn_devices

    return learn_devices(paths, detection, expected)


def _change(folder: Path, **request: Any) -> None:
    from edgeids_agent.devices.stored import change_device
    from edgeids_streams.protocol.devices import DeviceRequest

    click.echo(options.printable(change_device(folder, DeviceRequest(**request))))


@click.group()
def devices() -> None:
    """List devices and their habits, accept a change, name one, or lock it. DEVICE is an address, a MAC or a name."""


@devices.command("list")
@from_files
@gateway_option
@agent_folder
@options.detecting
@options.reading
@options.common
def list_devices(gateway: str | None, **source: Any) -> None:
    """List the devices: a table on a terminal, and otherwise JSON lines."""
    from edgeids_agent.cli.device_tables import print_devices

    print_devices(known_devices(**source), gateway)


@devices.command()
@device_argument
@from_files
@gateway_option
@agent_folder
@options.detecting
@options.reading
@options.common
def show(device: str, gateway: str | None, **source: Any) -> None:
    """Show a device's services and destinations."""
    from edgeids_agent.cli.device_tables import print_device

    print_device(known_devices(**source), device, gateway)


@devices.command()
@device_argument
@click.option("--to", metavar="DESTINATION", help="Only its change towards this domain, address or device.")
@click.option("--port", type=click.IntRange(0, 65535), help="Only its change on this port.")
@gateway_option
@agent_folder
@options.common
def accept(**values: Any) -> None:
    """Make a device's changes part of its habits, and end their incidents."""
    _change(action="accept", **values)


@devices.command()
@device_argument
@gateway_option
@agent_folder
@options.common
def relearn(**values: Any) -> None:
    """Have a device forget its habits and learn them again."""
    _change(action="relearn", **values)


@devices.command("name")
@device_argument
@click.argument("new_name", metavar="NAME")
@gateway_option
@agent_folder
@options.common
def name_device(new_name: str, **values: Any) -> None:
    """Give a device a name for alerts and rules. An empty NAME removes it."""
    _change(action="name", name=new_name, **values)


@devices.command()
@click.argument("device", required=False)
@click.option("--load", metavar="FILE", help="Take the device's habits from this MUD file. With no DEVICE, show it.")
@click.option("--url", metavar="URL", help="The mud-url to write: where the file will be published.")
@from_files
@gateway_option
@agent_folder
@options.detecting
@options.reading
@options.common
def mud(device: str | None, load: str | None, url: str | None, gateway: str | None, **source: Any) -> None:
    """Print a device's habits as a MUD file (RFC 8520), or take them from its maker's."""
    from edgeids_agent.cli.locks import load_mud, write_mud

    if load and source["paths"]:
        raise click.UsageError("--load changes an agent's state, so it cannot go with --from")
    if load:
        load_mud(load, source["folder"], device, gateway)
    elif device:
        write_mud(known_devices(**source), device, gateway, url)
    else:
        raise click.UsageError("give a DEVICE, or --load FILE")


@devices.command()
@device_argument
@click.option("--dry-run", is_flag=True, help="Only show what the lock would allow, and what it would have dropped.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@gateway_option
@agent_folder
@options.common
def lock(device: str, **values: Any) -> None:
    """Have the responders allow a device only its habits."""
    from edgeids_agent.cli import locks

    locks.lock(wanted=device, **values)


@devices.command()
@device_argument
@gateway_option
@agent_folder
@options.common
def unlock(**values: Any) -> None:
    """Lift a device's lock."""
    _change(action="unlock", **values)
