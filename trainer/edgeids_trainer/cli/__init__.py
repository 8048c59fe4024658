"""The trainer's commands, which attach to `edgeids` through an entry point."""

from edgeids_trainer.cli import centre, learning, models

commands = [
    learning.train,
    learning.evaluate,
    centre.trainer,
    centre.feedback,
    centre.labels,
    models.models,
    centre.enroll,
    centre.aggregate,
    centre.demo,
]
