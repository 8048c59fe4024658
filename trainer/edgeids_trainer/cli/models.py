"""`edgeids models`: the versions that a trainer holds, and what is in a bundle."""

from pathlib import Path
from typing import Any

import click

from edgeids_agent.cli import options
from edgeids_trainer.cli.shared import local_time, send_now, state_dir

which = click.argument("model", required=False, metavar="[VERSION | BUNDLE]")


def _bundle(model: str | None, folder: Path) -> Any:
    """A file, `builtin`, a version in the store, or the store's latest. With no store, the built-in one."""
    from edgeids_models.bundle import Bundle
    from edgeids_trainer.store import versions
    from edgeids_trainer.store.database import Store

    if (model and not model.isdecimal()) or not (model or (folder / "trainer.db").exists()):
        return Bundle.load(model or "builtin")
    return versions.find(Store(folder), int(model) if model else None)[1]


@click.group()
def models() -> None:
    """List, show, publish, roll back and export models."""


@models.command("list")
@state_dir
@options.common
def list_models(state_dir: Path) -> None:
    """Each version with its cause, and each refused candidate with the reason."""
    from edgeids_trainer.evaluation.terminal import print_tables
    from edgeids_trainer.store import versions
    from edgeids_trainer.store.database import Store

    rows = [
        [
            str(one["version"] or "refused"),
            local_time(one["created"]),
            one["recipe"] or "",
            one["cause"],
            one["refusal"] or "",
        ]
        for one in versions.listing(Store(state_dir))
    ]
    print_tables({"Models": [["Version", "Made", "Recipe", "Cause", "Why refused"], *rows]})


@models.command()
@which
@state_dir
@options.common
def show(model: str | None, state_dir: Path) -> None:
    """What a model takes and holds, its figures, and its fuzzy rules if it has any."""
    bundle = _bundle(model, state_dir)
    manifest = bundle.manifest
    facts = {
        name: getattr(manifest, name)
        for name in ("version", "recipe", "kind", "classes", "threshold", "novelty_threshold")
    }
    facts |= {
        "inputs": len(manifest.encoder.inputs),
        "parts": {name: f"{len(part):,} bytes" for name, part in bundle.parts.items()},
    }
    for name, value in (facts | manifest.metrics).items():
        if isinstance(value, dict):
            value = [f"{key} {round(one, 4) if isinstance(one, float) else one}" for key, one in value.items()]
        lines = [
            f"{name.replace('_', ' ')}: {', '.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        ]
        if name == "rules":
            lines = [f"rule {number}: {rule}" for number, rule in enumerate(value, 1)]
        for line in lines if name != "decision_graph" else ():
            click.echo(options.printable(line))


@models.command()
@which
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="Where the files go.",
)
@state_dir
@options.common
def export(model: str | None, out: Path, state_dir: Path) -> None:
    """Write a model's TFLite graph, cluster centres and manifest as files, and the bundle itself."""
    from edgeids_models.bundle import unzip

    bundle = _bundle(model, state_dir)
    out.mkdir(parents=True, exist_ok=True)
    for name, data in (
        unzip(bundle.to_bytes()) | {f"version-{bundle.manifest.version}.bundle": bundle.to_bytes()}
    ).items():
        (out / Path(name).name).write_bytes(data)
        click.echo(out / Path(name).name)


@models.command()
@click.argument("bundle")
@state_dir
@options.broker(required=False)
@options.common
def publish(bundle: str, state_dir: Path, broker: Any) -> None:
    """Sign a bundle and send it to the group's agents, as the next version."""
    from edgeids_trainer.store import versions
    from edgeids_trainer.store.database import Store

    store = Store(state_dir, create=True)
    version = versions.import_bundle(store, bundle)
    send_now(store, broker)
    click.echo(f"Published {bundle} as version {version}.")


@models.command()
@click.argument("version", type=click.IntRange(1), required=False)
@state_dir
@options.broker(required=False)
@options.common
def rollback(version: int | None, state_dir: Path, broker: Any) -> None:
    """Publish an earlier model under a new number; by default, the one before the latest."""
    from edgeids_trainer.store import versions
    from edgeids_trainer.store.database import Store

    store = Store(state_dir)
    new = versions.roll_back(store, version)
    send_now(store, broker)
    click.echo(f"The earlier model is published as version {new}.")
