"""`edgeids agent --check`: tries each setting and says what is wrong. It leaves a running agent alone."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from edgeids_agent.detectors.registry import build_pipeline
from edgeids_agent.learning.model_updates import load_trust
from edgeids_agent.settings import AgentSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.brokers.access import check_agent_access, check_connection
from edgeids_streams.brokers.interface import BrokerSettings
from edgeids_streams.readers.files import check_log
from edgeids_streams.runtime.errors import DeliveryError, UserError
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.listening import host_and_port
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.sinks.outputs import OutputSettings, open_output
from edgeids_streams.sources import open_source
from edgeids_streams.sources.collector import ExporterList
from edgeids_streams.sources.source import SourceContext


def check_agent(settings: AgentSettings) -> bool:
    all_right = True
    for what, check in _checks(settings):
        try:
            note = check()
            print(f"ok     {what}" + (f": {note}" if isinstance(note, str) else ""))
        except (UserError, OSError) as error:
            print(f"WRONG  {what}: {error}")
            all_right = False
    return all_right


def _checks(settings: AgentSettings) -> Iterator[tuple[str, Callable[[], object]]]:
    yield "model, networks and allow-list", partial(_model, settings)
    yield f"state folder {settings.state_dir}", partial(_writable, settings.state_dir)
    if settings.trust:
        yield "trust keys", partial(load_trust, settings.trust)
    if settings.exporter:
        yield "exporters", partial(ExporterList, settings.exporter)
    if settings.metrics != "off":
        yield "metrics address", partial(host_and_port, settings.metrics, "--metrics")
    if settings.leases:
        yield "lease file", Path(settings.leases).read_bytes
    for url in settings.own_sources:
        yield f"source {url}", partial(_source, settings, url)
    for url in settings.outputs.output:
        yield "output", partial(_output, url, settings.outputs)
    for broker in settings.all_brokers:
        if settings.broker and str(broker) == str(settings.broker):
            yield f"broker {broker}", partial(_own_broker, settings, settings.broker)
        else:
            yield f"broker {broker}", partial(check_connection, broker)


def _model(settings: AgentSettings) -> str:
    scorer = Scorer(Bundle.load(settings.detection.model))
    build_pipeline(settings.detection, scorer, Problems())
    return f"{scorer.manifest.recipe}, version {scorer.manifest.version}, takes {scorer.manifest.kind}"


def _writable(path: Path) -> None:
    nearest = next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
    if not os.access(nearest, os.W_OK):
        raise UserError(f"this user cannot write to {nearest}")


def _source(settings: AgentSettings, url: str) -> str | None:
    expected = Scorer(Bundle.load(settings.detection.model)).expects(settings.expected)
    if "://" in url:
        try:
            context = SourceContext(settings.name, expected, Inbox(), Problems())
            return open_source(url, context, None, settings.exporter).check()
        except UserError as error:
            if "already in use" not in str(error):
                raise
            return "the port is in use, which is right only if the agent is running"
    if not Path(url).exists():
        return "it is not there yet, and the agent will wait for it"
    return check_log(url, expected, needs_flows=len(settings.source) == 1)


def _output(url: str, settings: OutputSettings) -> str:
    output = open_output(url, settings)
    try:
        note = output.check()
    except (UserError, DeliveryError, OSError) as error:
        raise UserError(f"{output.label}: {error}") from None
    return f"{output.label}: {note}" if note else output.label


def _own_broker(settings: AgentSettings, broker: BrokerSettings) -> None:
    consumer_groups = [settings.client_id] if settings.source else [settings.client_id, settings.flow_consumers]
    check_agent_access(broker, settings.name, settings.group, consumer_groups)
