"""The `edgeids` command. Each subcommand imports what it needs only when it runs."""

import os
import sys
from functools import cache

import click

from edgeids_agent.cli import devices, gateway, respond
from edgeids_streams.runtime.errors import UserError


@cache
def _attached() -> dict[str, click.Command]:
    """The commands that other packages add through the `edgeids.commands` entry point."""
    from importlib.metadata import entry_points

    return {command.name: command for entry in entry_points(group="edgeids.commands") for command in entry.load()}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *_attached()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or _attached().get(cmd_name)


@click.group(
    cls=_Root,
    commands=[gateway.scan, gateway.agent, gateway.test_alert, gateway.replay, devices.devices, respond.respond],
)
@click.version_option(package_name="edgeids")
def root() -> None:
    """An intrusion detector for IoT gateways and SDN networks, which reads flow records."""


def main() -> None:
    # Scoring multiplies small matrices, where more threads cost memory and gain nothing.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        root(prog_name="edgeids", max_content_width=110)
    except UserError as error:
        from edgeids_agent.options import printable

        sys.exit(f"error: {printable(str(error))}")
    except OSError as error:
        sys.exit(f"error: {error}")
