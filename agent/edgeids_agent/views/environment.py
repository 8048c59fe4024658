"""What the shared templates need of a Jinja environment.

Whoever renders them also gives `when(seconds)`, `incident_url(id)` and `device_url(gateway, id)` as globals.
"""

from pathlib import Path

import jinja2

from edgeids_agent.devices.descriptions import duration_text, size_text
from edgeids_agent.views import wording
from edgeids_agent.views.charts import traffic_chart
from edgeids_agent.views.comparison import compare
from edgeids_streams.protocol.alert import protocol_name
from edgeids_streams.protocol.devices import port_text

TEMPLATES = Path(__file__).with_name("templates")
STATIC = Path(__file__).with_name("static")


def prepare(environment: jinja2.Environment) -> None:
    environment.trim_blocks = True
    environment.lstrip_blocks = True
    environment.filters |= {
        "counted": wording.counted,
        "duration": duration_text,
        "handling": wording.handling,
        "label_word": wording.label_word,
        "number": "{:,}".format,
        "protocol_name": protocol_name,
        "sentence": wording.sentence,
        "severity_word": wording.severity_word,
        "size": size_text,
        "state_word": wording.state_word,
        "utc": wording.utc,
    }
    environment.globals.update(compare=compare, port_text=port_text, traffic_chart=traffic_chart)
