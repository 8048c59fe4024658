"""The responders' commands."""

import click


@click.group()
def respond() -> None:
    """Block offenders, on switches or in the firewall."""
