"""`edgeids agent --check`: tries each setting and says what is wrong. It leaves a running agent alone."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from edgeids_agent.detectors.registry import build_pipeline
from edgeids_agent.learning.model_updates import load_trust
from edgeids_agent.settings import AgentSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams import brokers
from edgeids_streams.brokers.interface import BrokerSettings, Session
from edgeids_streams.readers.files import read_file
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.listening import host_and_port
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.sinks.outputs import open_output
from edgeids_streams.sources import open_source
from edgeids_streams.sources.source import SourceContext


def check_agent(settings: AgentSettings) -> bool:
    sound = True
    for what, check in _checks(settings):
        try:
            note = check()
            print(f"ok     {what}" + (f": {note}" if isinstance(note, str) else ""))
        except (UserError, OSError) as error:
            print(f"WRONG  {what}: {error}")
            sound = False
    return sound


def _checks(settings: AgentSettings) -> Iterator[tuple[str, Callable[[], object]]]:
    yield "model, networks and allow-list", partial(_model, settings)
    yield f"state folder {settings.state_dir}", partial(_writable, settings.state_dir)
    if settings.trust:
        yield "trust keys", partial(load_trust, settings.trust)
    if settings.exporter:
        yield "exporters", partial(Networks, settings.exporter)
    if settings.metrics != "off":
        yield "metrics address", partial(host_and_port, settings.metrics, "--metrics")
    if settings.leases:
        yield "lease file", Path(settings.leases).read_bytes
    for url in settings.own_sources:
        yield f"source {url}", partial(_source, settings, url)
    for url in settings.output:
        yield "output", partial(_output, url, settings.webhook_severity)
    for broker in settings.all_brokers:
        yield f"broker {broker}", partial(_broker, broker)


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
            open_source(url, SourceContext(settings.name, expected, Inbox(), Problems()), None, settings.exporter)
        except UserError as error:
            if "already in use" not in str(error):
                raise
            return "the port is in use, which is right only if the agent is running"
        return None
    if not Path(url).exists():
        return "it is not there yet, and the agent will wait for it"
    return "it holds records" if next(read_file(url, expected, Problems()), None) else "it holds no records yet"


def _output(url: str, severity: int) -> str:
    if "://" in url or url == "-":
        return open_output(url, severity).label
    if not Path(url).absolute().parent.is_dir():
        raise UserError(f"the folder for {url} is not there")
    _writable(Path(url))
    return url


def _broker(settings: BrokerSettings) -> None:
    session = Session(f"edgeids-check-{secrets.token_hex(4)}", durable=False)
    with closing(brokers.connect(settings, session, Inbox(), Problems())) as broker:
        broker.wait_until_connected(7 if settings.is_kafka else 4)
