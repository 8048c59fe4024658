"""The channels that messages travel on, and the names that may stand in a topic. docs/messages.md lists them."""

import re

from edgeids_streams.runtime.errors import UserError

FLOWS = "flows"
ALERTS = "alerts"
SAMPLES = "samples"
FEEDBACK = "feedback"
STATUS = "status"
LABELS = "labels"
MODELS = "models"
BLOCKS = "blocks"
CHANNELS = (FLOWS, ALERTS, SAMPLES, FEEDBACK, STATUS, LABELS, MODELS, BLOCKS)

# Other programs read and write these, so a message on them is never split to fit a broker's size limit.
NEVER_IN_PARTS = (FLOWS, ALERTS, STATUS)

# The name of an agent, a gateway or a group. It is one level of an MQTT topic, or a Kafka record's key.
NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise UserError(f"the name {name!r} must be 1 to 64 letters, digits, dots, dashes or underscores")
    return name


def default_topic(channel: str, kafka: bool) -> str:
    return f"edgeids.{channel}" if kafka else f"edgeids/{channel}/{{name}}"
