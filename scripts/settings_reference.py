"""Prints docs/settings.md from the commands' own options."""

from collections.abc import Iterator

import click

from edgeids_agent.cli import root

INTRODUCTION = """# Settings

Every option of every command. [Configuration](configuration.md) says how an option is also a variable and a TOML key.
An option with `...` may be given several times. `make docs` writes this page.
"""
EVERYWHERE = ("--config", "--log-format")


def _commands(group: click.Group, words: str) -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from _commands(command, f"{words} {name}")
        elif command and not command.hidden:
            yield f"{words} {name}", command


def _row(option: click.Option, context: click.Context) -> str:
    value = "" if option.is_flag else f" {option.make_metavar(context)}"
    usage = " / ".join([*option.opts, *option.secondary_opts]) + value + ("..." if option.multiple else "")
    has_default = isinstance(option.default, str | int | float) and option.default not in ("", False)
    cells = [f"`{usage}`", f"`{option.default}`" if has_default else "", option.help or ""]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def page() -> str:
    """An option is described under the first command that has it, and only named under the others."""
    lines = [INTRODUCTION]
    described: dict[str, str] = {}
    for words, command in _commands(root, "edgeids"):
        context = click.Context(command)
        options = [option for option in command.params if isinstance(option, click.Option) and not option.hidden]
        rows = {_row(option, context): option.opts[-1] for option in options}
        shared = [f"`{flag}`" for row, flag in rows.items() if row in described and flag not in EVERYWHERE]
        lines += [f"## {words}", "", command.get_short_help_str(limit=200), ""]
        if own := [row for row in rows if row not in described]:
            lines += ["| Option | Default | |", "|---|---|---|", *own, ""]
        if shared:
            lines += [f"As above: {', '.join(shared)}.", ""]
        described |= rows
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
