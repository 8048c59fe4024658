"""The agent's exchange with the trainer: samples and feedback go out, and labels and models come in."""

from collections.abc import Callable, Sized

import msgspec

from edgeids_agent.detectors.interface import BatchResult
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.incidents.incident import Event
from edgeids_agent.learning.labels import Corrections
from edgeids_agent.learning.model_updates import ModelUpdates
from edgeids_agent.learning.recent import RecentRows
from edgeids_agent.learning.sampler import Sampler, mistakes
from edgeids_agent.settings import AgentSettings
from edgeids_agent.state.spool import BROKER, Spool
from edgeids_streams.protocol import messages
from edgeids_streams.protocol.messages import Feedback, Label
from edgeids_streams.protocol.topics import FEEDBACK, SAMPLES
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log

MAX_REFUSAL_LENGTH = 256


class Learner:
    """`sender` gives the name that a gateway's messages are published under."""

    def __init__(
        self,
        settings: AgentSettings,
        pipeline: Pipeline,
        updates: ModelUpdates,
        corrections: Corrections,
        recent: RecentRows,
        spool: Spool,
        sender: Callable[[str], str],
    ) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._updates = updates
        self._corrections = corrections
        self._recent = recent
        self._spool = spool
        self._sender = sender
        self._sampler = Sampler(settings.samples_mb * 1e6 if settings.broker else 0, settings.group)

    def observe(self, batch: Sized, result: BatchResult) -> None:
        """Takes a batch that the main model has scored."""
        scored = result.scored[0]
        if self._updates.trust:
            self._recent.add(scored)
        self._sampler.add(scored, result)
        self.send_samples()
        if self._settings.replayed_labels:
            for payload in mistakes(scored, self._pipeline.main.true_classes(batch, scored), self._settings.group):
                self._spool.add(BROKER, FEEDBACK, self._settings.name, payload)

    def send_samples(self, now: bool = False) -> None:
        if payload := self._sampler.flush(self._pipeline.model_version, now):
            self._spool.add(BROKER, SAMPLES, self._settings.name, payload)

    def offer_model(self, message: bytes) -> None:
        ordinary = self._recent.ordinary(self._corrections.disputed)
        if self._updates.offer(message, ordinary, self._pipeline.main.max_newly_flagged):
            self.send_samples(now=True)
            self._pipeline.use_model(self._updates.scorer)
            log.info("now running model version %d", self._pipeline.model_version)

    def answer_label(self, name: str, message: bytes) -> list[Event]:
        from edgeids_models.signing import label_purpose

        trust = self._updates.trust
        gateways = [gateway for gateway in self._pipeline.main.gateways if self._sender(gateway) == name]
        if trust is None or (name != self._settings.name and not gateways):
            return []
        try:
            _, payload = trust.verify(label_purpose(name), message)
            label = messages.parse(payload, Label)
            if self._corrections.is_repeat(label):
                raise UserError("it was already taken")
        except (UserError, ValueError) as error:
            self._pipeline.context.problems.report("refused_labels", f"a label was refused: {error}")
            return []
        feedback = Feedback(group=self._settings.group, model_version=self._pipeline.model_version, label_id=label.id)
        events: list[Event] = []
        try:
            feedback.rows, events = self._corrections.apply(label, gateways)
        except (UserError, ValueError) as error:
            feedback.refusal = str(error)[:MAX_REFUSAL_LENGTH]
        self._spool.add(BROKER, FEEDBACK, name, msgspec.json.encode(feedback))
        return events
