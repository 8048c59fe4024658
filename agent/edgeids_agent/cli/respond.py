"""The responders' commands."""

import time
from pathlib import Path
from typing import Any

import click

from edgeids_agent.cli import options
from edgeids_agent.cli.options import setting
from edgeids_streams.runtime.errors import UserError

state_dir = options.state_dir("responder")
responding = options.together(
    setting("--enforce", is_flag=True, help="Really block. Without it, blocks are only logged."),
    setting("--source", metavar="FILE", help="The local agent's alert file, in place of a broker or beside it."),
    options.name,
    setting(
        "--gateway",
        multiple=True,
        metavar="SPEC",
        help="A gateway to obey: 'NAME net=CIDR switch=DPID'. By default, --name.",
    ),
    options.local_networks,
    setting(
        "--protect",
        multiple=True,
        metavar="CIDR",
        help="More addresses never to block, such as the trainer's.",
    ),
    options.allow_list,
    options.leases,
    setting("--block-seconds", type=click.FloatRange(1, 65535), default=600, help="How long a block lasts."),
    setting("--max-blocks", type=click.IntRange(1), default=256, help="The most at one time."),
    setting("--blocks-a-minute", type=click.IntRange(1), default=30, help="The most that may start in a minute."),
    state_dir,
    options.broker(required=False),
    options.common,
)


@click.group()
def respond() -> None:
    """Block offenders, on switches or in the firewall."""


@respond.command()
@responding
def nftables(**values: Any) -> None:
    """Block in this machine's firewall."""
    from edgeids_agent.responders.nftables import enforce
    from edgeids_agent.responders.responder import Responder, Settings
    from edgeids_streams.runtime.timers import stop_signals

    stopping = stop_signals()
    Responder(Settings(**values), "nftables", enforce).run(stopping)


@respond.command()
@setting("--listen", default="127.0.0.1:6653", metavar="HOST:PORT", help="Where switches connect.")
@setting("--app", multiple=True, metavar="MODULE", help="An os-ken application to run beside it.")
@setting(
    "--switch-ca",
    metavar="FILE",
    help="Use TLS, and take only switches with a certificate from this authority.",
)
@setting("--switch-cert", metavar="FILE", help="The controller's certificate for that.")
@setting("--switch-key", metavar="FILE", help="Its private key.")
@responding
@click.pass_obj
def openflow(
    loaded: Any,
    listen: str,
    app: tuple[str, ...],
    switch_ca: str | None,
    switch_cert: str | None,
    switch_key: str | None,
    **values: Any,
) -> None:
    """Block on OpenFlow 1.3 switches."""
    import socket

    from edgeids_agent.responders.openflow import start_controller
    from edgeids_agent.responders.responder import Responder, Settings
    from edgeids_streams.runtime.listening import host_and_port
    from edgeids_streams.runtime.timers import stop_signals

    if loaded:  # By the user's own os-ken manager.
        Responder(Settings(**values), "openflow", loaded.enforce).run(lambda: not loaded.is_active)
        return
    tls = {"ca_certs": switch_ca, "ctl_cert": switch_cert, "ctl_privkey": switch_key}
    if any(tls.values()) and not all(tls.values()):
        raise UserError("TLS for switches needs all of --switch-ca, --switch-cert and --switch-key")
    stopping, (host, port) = stop_signals(), host_and_port(listen, "--listen")
    # os-ken binds in a thread of its own, where a port in use would go unnoticed.
    socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    Responder(Settings(**values), "openflow", start_controller(host, port, app, tls).enforce).run(stopping)


def _ledger(folder: Path) -> Any:
    from edgeids_agent.responders.ledger import Ledger

    return Ledger(folder)


def _lift(folder: Path, test: Any) -> None:
    from edgeids_agent.responders.nftables import enforce

    ledger = _ledger(folder)
    lifted = ledger.lift(test)
    if ledger["enforcer"] == "nftables":  # This works even if the responder is not running.
        enforce(ledger.active())
    click.echo(f"Blocks lifted: {len(lifted)}")


@respond.command("list")
@state_dir
@options.common
def list_blocks(state_dir: Path) -> None:
    """The blocks in force."""
    ledger = _ledger(state_dir)
    click.echo(
        "Paused."
        if ledger["paused"]
        else f"Enforcing with {ledger['enforcer']}."
        if ledger["enforcer"]
        else "Only logging."
    )
    for block in ledger.active():
        cause = f"{block.label}, alert {block.alert_id} from {block.gateway}"
        line = f"{block.match}: {block.until - time.time():.0f} s left ({cause})"
        click.echo(options.printable(line))


@respond.command()
@click.argument("what", metavar="ADDRESS|ALERT")
@state_dir
@options.common
def lift(what: str, state_dir: Path) -> None:
    """Lift the blocks on an address, or those from an alert."""
    _lift(state_dir, lambda block: what.lower() in (block.match.src, block.alert_id))


@respond.command()
@state_dir
@options.common
def pause(state_dir: Path) -> None:
    """Lift every block, and make no more until `resume`."""
    _ledger(state_dir)["paused"] = "yes"
    _lift(state_dir, bool)


@respond.command()
@state_dir
@options.common
def resume(state_dir: Path) -> None:
    """Block again."""
    _ledger(state_dir)["paused"] = ""
