"""`edgeids models`: the versions that a trainer holds, and what is in a bundle."""

from pathlib import Path
from typing import Any

import click

from edgeids_agent import options
from edgeids_trainer.cli.shared import local_time, send_now, state_dir

model_argument = click.argument("model", required=False, metavar="[VERSION | BUNDLE]")


def _bundle(model: str | None, folder: Path) -> Any:
    """A file, `builtin`, a version in the store, or the store's current one. With no store, the built-in one."""
    from edgeids_models.bundle import Bundle
    from edgeids_trainer.store import versions
    from edgeids_trainer.store.database import Store

    if model and not model.isdecimal():
        return Bundle.load(model)
    if model:
        return versions.find(Store(folder), int(model)).bundle
    return versions.current(Store(folder)).bundle if (folder / "trainer.db").exists() else Bundle.load("builtin")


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
            str(model["version"] or "refused"),
            "current" if model["current"] else model["stage"] or "",
            local_time(model["created"]),
            model["recipe"] or "",
            model["cause"],
            str(len(model["labels"])) if model["version"] else "",
            options.printable(model["refusal"] or ""),
        ]
        for model in versions.listing(Store(state_dir))
    ]
    print_tables({"Models": [["Version", "Stage", "Made", "Recipe", "Cause", "Labels", "Why refused"], *rows]})


@models.command()
@model_argument
@state_dir
@options.common
def show(model: str | None, state_dir: Path) -> None:
    """What a model takes and holds, its figures, and its fuzzy rules if it has any."""
    from edgeids_models.inference.corrections import entries_of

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
    if manifest.source:
        facts["input columns"] = list(manifest.encoder.schema)
        facts["label column"] = manifest.source.label_column
        facts["columns left out"] = [f"{name} ({reason})" for name, reason in manifest.source.left_out.items()]
    facts["corrections for single services"] = len(entries_of(bundle))
    for name, value in (facts | manifest.metrics).items():
        if name == "rules":
            for number, rule in enumerate(value, 1):
                click.echo(options.printable(f"rule {number}: {rule}"))
        elif name != "decision_graph":
            click.echo(options.printable(f"{name.replace('_', ' ')}: {_in_a_line(value)}"))


def _in_a_line(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{key} {round(item, 4) if isinstance(item, float) else item}" for key, item in value.items()]
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


@models.command()
@model_argument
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
    """Write a model's TFLite graph, cluster centres and manifest as files, and the bundle with its kit."""
    from edgeids_models.bundle import unzip

    bundle = _bundle(model, state_dir)
    files = unzip(bundle.to_bytes()) | {_file_name(bundle): bundle.to_bytes()} | _kit_files(model, state_dir, bundle)
    out.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (out / Path(name).name).write_bytes(data)
        click.echo(out / Path(name).name)


def _file_name(bundle: Any) -> str:
    return f"version-{bundle.manifest.version}.bundle"


def _kit_files(model: str | None, folder: Path, bundle: Any) -> dict[str, bytes]:
    """The trainer fine-tunes from a base model each time, so a fine-tuned version brings that base and its kit."""
    from edgeids_models.bundle import NETWORK
    from edgeids_streams.runtime.problems import log
    from edgeids_trainer.store import versions
    from edgeids_trainer.store.database import Store
    from edgeids_trainer.training.kit import kit_path, read_bytes

    files = {}
    if model.isdecimal() if model else (folder / "trainer.db").exists():
        store = Store(folder)
        base = versions.find(store, versions.find(store, bundle.manifest.version).base)
        kit = versions.kit_bytes(store, base.number)
        if kit and base.bundle.parts[NETWORK] != bundle.parts[NETWORK]:
            log.info("it was fine-tuned from version %d, which is exported too, with the kit", base.number)
            bundle = base.bundle
            files[_file_name(bundle)] = bundle.to_bytes()
    else:
        kit = read_bytes(model or "builtin")
    if not kit:
        log.warning("this model has no kit, so it can be run but not trained further")
        return {}
    return files | {kit_path(_file_name(bundle)).name: kit}


@models.command()
@click.argument("bundle")
@click.option("--now", is_flag=True, help="Send it to every agent at once, with no trial.")
@state_dir
@options.broker(required=False)
@options.common
def publish(bundle: str, now: bool, state_dir: Path, broker: Any) -> None:
    """Sign a bundle as the next version. In a fleet it goes on trial first."""
    from edgeids_trainer.store import imports, versions
    from edgeids_trainer.store.database import Store

    store = Store(state_dir, create=True)
    with store:
        version = imports.publish(store, bundle, skip_trial=now)
        on_trial = versions.version_on_trial(store) == version
    send_now(store, broker)
    if on_trial:
        click.echo(
            f"{bundle} is version {version}, on trial. The trainer publishes or withdraws it; see `models list`."
        )
    else:
        click.echo(f"Published {bundle} as version {version}.")


@models.command()
@click.argument("version", type=click.IntRange(1), required=False)
@state_dir
@options.broker(required=False)
@options.common
def rollback(version: int | None, state_dir: Path, broker: Any) -> None:
    """Publish an earlier model under a new number; by default, the one that the current one replaced."""
    from edgeids_trainer.store import labels, undo
    from edgeids_trainer.store.database import Store

    store = Store(state_dir)
    with store:
        before = labels.withdrawn_ids(store)
        new = undo.roll_back(store, version)
        after = labels.withdrawn_ids(store)
    send_now(store, broker)
    click.echo(f"The earlier model is published as version {new}.")
    for label_ids, what in ((after - before, "are rolled back"), (before - after, "stand again")):
        if label_ids:
            click.echo(f"These labels {what}: {', '.join(sorted(label_ids))}.")
