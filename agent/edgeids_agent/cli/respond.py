"""The responders' commands."""

from pathlib import Path
from typing import Any

import click

from edgeids_agent import options
from edgeids_agent.options import print_lines, setting
from edgeids_agent.responders.settings import ResponderSettings, responding, state_dir
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.listening import host_and_port
from edgeids_streams.runtime.timers import stop_signals


@click.group()
def respond() -> None:
    """Block offenders, on switches or in the firewall."""


@respond.command()
@responding
def nftables(**values: Any) -> None:
    """Block in this machine's firewall."""
    stopping = stop_signals()
    from edgeids_agent.responders.nftables import Nftables
    from edgeids_agent.responders.responder import Responder

    Responder(ResponderSettings(**values), Nftables()).run(stopping)


@respond.command()
@setting("--listen", default="127.0.0.1:6653", metavar="HOST:PORT", help="Where switches connect.")
@setting("--app", multiple=True, metavar="MODULE", help="An os-ken application to run beside it.")
@setting(
    "--forwarding",
    type=click.Choice(["auto", "on", "off"]),
    default="auto",
    help="Whether switches get a rule that forwards normally. With auto, those that nothing else controls do.",
)
@setting("--switch-ca", metavar="FILE", help="Use TLS, and take only switches with a certificate from this authority.")
@setting("--switch-cert", metavar="FILE", help="The controller's certificate for that.")
@setting("--switch-key", metavar="FILE", help="Its private key.")
@responding
def openflow(
    listen: str,
    app: tuple[str, ...],
    forwarding: str,
    switch_ca: str | None,
    switch_cert: str | None,
    switch_key: str | None,
    **values: Any,
) -> None:
    """Block on OpenFlow 1.3 switches."""
    stopping = stop_signals()
    import socket

    from edgeids_agent.responders.openflow import start_controller
    from edgeids_agent.responders.responder import Responder

    tls = {"ca_certs": switch_ca, "ctl_cert": switch_cert, "ctl_privkey": switch_key}
    if any(tls.values()) and not all(tls.values()):
        raise UserError("TLS for switches needs all of --switch-ca, --switch-cert and --switch-key")
    host, port = host_and_port(listen, "--listen")
    # os-ken binds in a thread of its own, where a port in use would go unnoticed.
    socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    Responder(ResponderSettings(**values), start_controller(host, port, app, tls, forwarding)).run(stopping)


@respond.command("list")
@state_dir
@options.common
def list_blocks(state_dir: Path) -> None:
    """List the blocks, and say which are not in force."""
    from edgeids_agent.responders import commands

    print_lines(commands.describe(state_dir))


@respond.command()
@click.argument("what", metavar="ADDRESS|ALERT")
@state_dir
@options.common
def lift(what: str, state_dir: Path) -> None:
    """Lift the blocks on an address, or those from an alert."""
    from edgeids_agent.responders import commands

    print_lines(commands.lift(state_dir, lambda block: what.lower() in (block.match.src, block.alert_id)))


@respond.command()
@state_dir
@options.common
def pause(state_dir: Path) -> None:
    """Lift every block and lock, and make no more until `resume`."""
    from edgeids_agent.responders import commands

    print_lines(commands.pause(state_dir))


@respond.command()
@state_dir
@options.common
def resume(state_dir: Path) -> None:
    """Block and lock again."""
    from edgeids_agent.responders.ledger import Ledger

    Ledger(state_dir).paused = False
