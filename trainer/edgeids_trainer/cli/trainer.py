"""`edgeids trainer`."""

from typing import Any

import click

from edgeids_agent import options
from edgeids_agent.options import setting
from edgeids_trainer.cli.shared import correlating, state_dir
from edgeids_trainer.options import need_trainer_extra


@click.command()
@state_dir
@options.group
@setting(
    "--model",
    default="builtin",
    metavar="BUNDLE",
    help="The model to start from. Its kit must be beside it.",
)
@setting(
    "--retrain-after", type=click.IntRange(1), default=1, metavar="N", help="Retrain once this many corrections wait."
)
@setting(
    "--retrain-hours",
    type=click.FloatRange(0),
    default=24,
    help="Retrain this often as well, and refit novelty; 0 for never.",
)
@setting(
    "--trial-seconds",
    type=click.FloatRange(0),
    default=30,
    help="How long a candidate runs in shadow on a few gateways; 0 publishes to all at once.",
)
@setting("--replayed-labels", is_flag=True, help="Take feedback that answers no label, from replayed data sets.")
@setting("--sample-rows", type=click.IntRange(1), default=200_000, help="The most samples that are kept.")
@setting("--sample-days", type=click.FloatRange(0), default=14, help="How long samples are kept.")
@setting("--incident-rows", type=click.IntRange(1), default=100_000, help="The most incidents that are kept.")
@setting("--incident-days", type=click.FloatRange(0), default=90, help="How long incidents are kept.")
@setting(
    "--max-message",
    type=click.IntRange(2048),
    default=1_000_000,
    metavar="BYTES",
    help="The broker's limit on a message, if it states none. A larger one is sent in parts.",
)
@setting(
    "--silence",
    type=click.FloatRange(0),
    default=300,
    metavar="SECONDS",
    help="When a silent agent raises an alert; 0 for never.",
)
@correlating
@setting("--console", default="127.0.0.1:8470", metavar="HOST:PORT", help="Where the console is served, or off.")
@options.outputs
@options.broker()
@options.common
def trainer(**values: Any) -> None:
    """Gather samples and corrections, retrain, publish models, and serve the console."""
    from edgeids_streams.runtime.timers import stop_signals

    stopping = stop_signals()
    need_trainer_extra("The trainer")
    from edgeids_trainer.console import serve
    from edgeids_trainer.service.loop import Trainer
    from edgeids_trainer.service.startup import TrainerSettings

    service = Trainer(TrainerSettings(**values))
    serve(values["console"], values["state_dir"])
    service.run(stopping)
