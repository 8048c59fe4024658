"""The trainer's commands, which attach to `edgeids` through an entry point."""

from edgeids_trainer.cli import fleet, labels, learning, models, settings, trainer

commands = [
    learning.train,
    learning.evaluate,
    trainer.trainer,
    labels.feedback,
    labels.labels,
    models.models,
    settings.settings,
    fleet.enroll,
    fleet.unenroll,
    fleet.aggregate,
    fleet.demo,
]
