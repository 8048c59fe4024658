"""`edgeids settings`: the group's allow-list, rules and lifted blocks."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeids_agent import options
from edgeids_agent.options import setting
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.cli.shared import connected, local_time, state_dir

if TYPE_CHECKING:
    from edgeids_trainer.store.database import Store

KEYS = ("allow", "rule", "lift")
MAX_FILE_BYTES = 1 << 20
POLL_SECONDS = 0.2


@click.group()
def settings() -> None:
    """The allow-list, rules and lifted blocks of the whole group."""


@settings.command()
@state_dir
@options.broker(required=False)
@options.common
def show(state_dir: Path, broker: Any) -> None:
    """Print the settings as a file for `publish`. Comments say who follows them, and what is blocked."""
    from edgeids_trainer.store import blocks, group_settings
    from edgeids_trainer.store.database import Store

    store = Store(state_dir)
    published = group_settings.current(store)
    if published.version:
        _comment(f"Version {published.version} for the group {store.group}, of {local_time(published.issued)}.")
    else:
        _comment(f"Nothing has been published for the group {store.group}.")
    for key, text in (("allow", published.allow), ("rule", published.rules)):
        lines = "".join(f"    {_toml_string(line)},\n" for line in text.splitlines())
        click.echo(f"{key} = [\n{lines}]")
    for holder in group_settings.holders(store) if published.version else []:
        _comment(_describe(holder))
    for block in blocks.listing(store):
        state = f"{block['state']}, being lifted" if block["lifting"] else block["state"]
        _comment(f"block by {block['responder']} on {block['match']}: {state} (alert {block['alert_id']})")


@settings.command()
@click.argument("file", type=click.File("rb"))
@setting("--wait", type=click.FloatRange(0), default=10, metavar="SECONDS", help="How long to wait for the gateways.")
@state_dir
@options.broker(required=False)
@options.common
def publish(file: Any, wait: float, state_dir: Path, broker: Any) -> None:
    """Sign and send FILE: TOML with `allow`, `rule` and `lift`. A list that it leaves out stays as it is."""
    from edgeids_trainer.store import blocks, group_settings
    from edgeids_trainer.store.database import Store

    texts = _read(file)
    store = Store(state_dir)
    with store:
        before = group_settings.current(store)
        group_settings.publish(store, texts.get("allow", before.allow), texts.get("rule", before.rules))
        lines = (line.partition("#")[0] for line in texts.get("lift", "").splitlines())
        counts = blocks.lift_matching(store, " ".join(lines).split())
    for target, count in counts.items():
        click.echo(options.printable(f"Blocks to lift for {target}: {count}"))
    version = group_settings.current(store).version
    click.echo(f"Published version {version}." if version > before.version else "Nothing has changed.")
    if version:
        _send_now(store, broker)
        _print_progress(store, wait)


def _read(file: Any) -> dict[str, str]:
    """Each key's lines. Its value may be a list or a string."""
    import tomllib

    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{file.name} is over the limit of {MAX_FILE_BYTES >> 20} MB")
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    try:
        table = tomllib.loads(data.decode(encoding))
    except (ValueError, RecursionError) as error:
        raise UserError(f'{file.name} is not TOML, such as allow = ["10.0.0.5 class=scan"]: {error}') from None
    if not table:
        raise UserError(f"{file.name} has none of the keys {', '.join(KEYS)}")
    texts = {}
    for key, value in table.items():
        if key not in KEYS:
            raise UserError(f"{file.name} has the unknown key {key!r}; the keys are {', '.join(KEYS)}")
        lines = value if isinstance(value, list) else [value]
        if not all(isinstance(line, str) for line in lines):
            raise UserError(f"{file.name}: {key!r} takes a list of strings")
        texts[key] = "\n".join(lines)
    return texts


def _send_now(store: "Store", broker_settings: Any) -> None:
    """With no --broker, the running trainer does."""
    from edgeids_trainer.service.settings_sender import SettingsSender

    if not broker_settings.url:
        return
    with connected(store, broker_settings) as broker:
        sender = SettingsSender(store, broker)
        while receipts := sender.tick():
            for receipt in receipts:
                broker.confirm(receipt)


def _print_progress(store: "Store", wait: float) -> None:
    from edgeids_trainer.store import group_settings

    deadline = time.monotonic() + wait
    while True:
        holders = group_settings.holders(store)
        awaited = any(holder["state"] == "waiting" and not holder["silent"] for holder in holders)
        if not awaited or time.monotonic() >= deadline:
            break
        time.sleep(POLL_SECONDS)
    others = [holder for holder in holders if holder["state"] != "applied"]
    click.echo(f"Applied by {len(holders) - len(others)} of {len(holders)} agents and responders.")
    for holder in others:
        click.echo(options.printable(_describe(holder)))


def _describe(holder: dict[str, Any]) -> str:
    reason = f" ({holder['reason']})" if holder["reason"] else ""
    return f"{holder['role']} {holder['name']}: {holder['state']}{reason}"


def _comment(text: str) -> None:
    click.echo(f"# {options.printable(' '.join(text.split()))}")


def _toml_string(text: str) -> str:
    """JSON's escapes for characters beyond 16 bits are not TOML's, so only what is unprintable is escaped."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in quoted)
