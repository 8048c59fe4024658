"""Reads the field captures, and plays flows and names through a pipeline in the order in which a gateway gets them."""

import csv
from dataclasses import dataclass

import numpy as np

from edgeids_agent.detectors.registry import build_pipeline
from edgeids_agent.devices.networks import PRIVATE
from edgeids_agent.settings import DetectionSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.files import read_paths
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import QuietProblems


def manifest(folder):
    with (folder / "manifest.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


@dataclass
class Capture:
    flows: Flows
    names: Names

    @classmethod
    def read(cls, path):
        """A Zeek capture's other logs are read with it."""
        files = sorted(map(str, path.parent.glob(path.name.partition(".")[0] + ".*")))
        batches = list(read_paths(files, InputSpec(kind="flows"), QuietProblems()))
        flows = Flows.join([Flows.empty(), *(batch for batch in batches if isinstance(batch, Flows))])
        return cls(flows, Names.join([Names(), *(batch for batch in batches if isinstance(batch, Names))]))

    def without_names(self):
        return Capture(self.flows, Names())

    def joined(self, other):
        return Capture(Flows.join([self.flows, other.flows]), Names.join([self.names, other.names]))

    def between(self, since, until):
        """A flow arrives when it ends."""
        names = {
            sort: [record for record in records if since < record.time <= until]
            for sort, records in vars(self.names).items()
        }
        flows = self.flows[(since < self.flows.end) & (self.flows.end <= until)]
        return Capture(flows[flows.end.argsort(kind="stable")], Names(**names))


def new_pipeline(local=PRIVATE, **settings):
    return build_pipeline(DetectionSettings(local=local, **settings), Scorer(Bundle.load("builtin")), QuietProblems())


def play(pipeline, capture, since, until, step):
    """Gives each incident that opened or changed in that time, as it stood at the end."""
    capture = capture.between(since, until)
    found = {}
    for start in np.arange(since, until, step):
        part = capture.between(start, start + step)
        part.names.sort()
        for batch in filter(len, (part.names, part.flows)):
            events = pipeline.process(batch).events + pipeline.tick()
            found |= {event.incident.id: event.incident for event in events}
    return list((found | {incident.id: incident for incident in pipeline.tracker.open.values()}).values())
