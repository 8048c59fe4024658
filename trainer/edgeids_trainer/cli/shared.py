"""Options and steps that the trainer's commands share."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import click

from edgeids_agent import options
from edgeids_agent.options import setting

state_dir = options.state_dir("trainer")


def _correlation(fleet_gateways: int, fleet_window: float) -> Any:
    from edgeids_trainer.fleet.correlation import Correlation

    return Correlation(fleet_gateways, fleet_window)


correlating = options.gathered(
    "correlation",
    _correlation,
    setting("--fleet-gateways", type=click.IntRange(2), default=3, help="How many gateways make a fleet alert."),
    setting(
        "--fleet-window",
        type=click.FloatRange(1),
        default=600,
        metavar="SECONDS",
        help="The time within which they must agree.",
    ),
)


@contextmanager
def connected(store: Any, settings: Any) -> Iterator[Any]:
    """A command's own short connection to the broker."""
    from edgeids_streams import brokers
    from edgeids_streams.runtime.inbox import Inbox
    from edgeids_streams.runtime.problems import Problems

    session = brokers.Session(f"edgeids-command-{secrets.token_hex(4)}", durable=False)
    settings = replace(settings, max_message=store.note("max_message"))
    with closing(brokers.connect(settings, session, Inbox(), Problems())) as broker:
        broker.wait_until_connected()
        yield broker


def send_now(store: Any, settings: Any) -> None:
    """Sends what waits in the outbox. With no --broker, the running trainer does."""
    from edgeids_trainer.service import outbox

    if settings.url:
        with connected(store, settings) as broker:
            for receipt in outbox.send(store, broker):
                broker.confirm(receipt)


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
