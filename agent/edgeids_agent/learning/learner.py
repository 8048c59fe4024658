"""The agent's exchange with the trainer: samples and feedback go out, and labels, commands and models come in."""

from collections.abc import Callable, Sized
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from edgeids_agent.detectors.interface import BatchResult
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.incidents.incident import Event
from edgeids_agent.incidents.suppression import OWN_NAME
from edgeids_agent.learning import shadow
from edgeids_agent.learning.labels import Corrections, Subject
from edgeids_agent.learning.model_updates import MAX_REASON_LENGTH, ModelUpdates
from edgeids_agent.learning.recent import RecentRows
from edgeids_agent.learning.replays import ReplayGuard
from edgeids_agent.learning.sampler import Sampler, mistakes
from edgeids_agent.settings import AgentSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol import commands, messages
from edgeids_streams.protocol.commands import ChangeDevice, Command, EndTrial, Notice, Preview, Standing
from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.protocol.messages import MAIN_MODEL, Feedback, Label, TrialReport
from edgeids_streams.protocol.topics import FEEDBACK, SAMPLES
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log

if TYPE_CHECKING:
    from edgeids_models.signing import Trust

Send = Callable[[str, str, bytes], object]  # Takes a channel, a name and a payload, and keeps it until it is sent.


class LearningStatus(NamedTuple):
    """The fields of the agent's status that the trainer steers by."""

    declined: str | None
    quieting: str
    trial: TrialReport | None


class Learner:
    """`sender` gives the name that a gateway's messages are published under."""

    def __init__(
        self,
        settings: AgentSettings,
        pipeline: Pipeline,
        updates: ModelUpdates,
        corrections: Corrections,
        recent: RecentRows,
        replays: ReplayGuard,
        change_device: Callable[[DeviceRequest], list[Event]],
        send: Send,
        sender: Callable[[str], str],
    ) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._suppression = pipeline.context.suppression
        self._problems = pipeline.context.problems
        self._updates = updates
        self._corrections = corrections
        self._recent = recent
        self._replays = replays
        self._change_device = change_device
        self._send = send
        self._sender = sender
        self._sampler = Sampler(settings.samples_mb * 1e6 if settings.broker else 0, settings.group)
        self._shadow = shadow.Shadow(self._compare)

    def status(self) -> LearningStatus:
        return LearningStatus(self._updates.declined, self._suppression.digest, self._shadow.report)

    def observe(self, batch: Sized, result: BatchResult) -> None:
        for scored in result.scored:
            self._sampler.add(scored, result)
            if self._updates.trust:
                self._recent.add(scored)
            if self._settings.replayed_labels and scored.model == MAIN_MODEL:
                for payload in mistakes(scored, self._pipeline.main.true_classes(batch, scored), self._settings.group):
                    self._send(FEEDBACK, self._settings.name, payload)
        self.send_samples()

    def tick(self) -> None:
        self.send_samples()
        self._shadow.tick()

    def send_samples(self, now: bool = False) -> None:
        for payload in self._sampler.flush(self._pipeline.model_version, now):
            self._send(SAMPLES, self._settings.name, payload)

    def offer_model(self, message: bytes) -> None:
        if self._updates.offer(message, self._compare, self._pipeline.main.max_newly_flagged):
            self.send_samples(now=True)
            self._pipeline.use_model(self._updates.scorer)
            self._shadow.end(self._pipeline.model_version)
            log.info("now running model version %d", self._pipeline.model_version)

    def _compare(self, candidate: Scorer) -> TrialReport:
        return shadow.compare(self._recent, self._pipeline.scorer, candidate, self._corrections.reported_hosts)

    def take_message(self, name: str, message: bytes) -> list[Event]:
        """Takes what the trainer addressed to one name: a label, a command, a candidate or a pinned model."""
        trust = self._updates.trust
        known = dict.fromkeys([*self._pipeline.main.gateways, *self._pipeline.context.devices.sites])
        gateways = [gateway for gateway in known if self._sender(gateway) == name]
        if trust is None or (name != self._settings.name and not gateways):
            return []
        from edgeids_models import signing

        unverified = signing.unverified_payload(message)
        try:
            if unverified.startswith(b"PK"):  # A zip file, as every bundle is.
                self._take_bundle(trust, name, message)
            elif commands.is_command(unverified):
                command = commands.parse(trust.verify(signing.command_purpose(name), message)[1])
                if isinstance(command, ChangeDevice):
                    return self._take_device_command(command, name, gateways)
                self._carry_out(command, name, gateways)
            else:
                label = messages.parse(trust.verify(signing.label_purpose(name), message)[1], Label)
                return self._take_label(label, name, gateways)
        except (UserError, ValueError) as error:
            self._problems.report("refused_labels", f"a label was refused: {error}")
        return []

    def _take_bundle(self, trust: "Trust", name: str, message: bytes) -> None:
        from edgeids_models.signing import trial_purpose

        if self._settings.pin is not None:
            self.offer_model(message)
            return
        payload = trust.verify(trial_purpose(name), message)[1]
        version = Bundle.version_of(payload)
        if version <= max(self._pipeline.model_version, self._shadow.report.version - 1 if self._shadow.report else 0):
            return
        try:
            self._shadow.start(self._updates.load(Bundle.parse(payload)))
            log.info("running candidate %d in shadow", version)
        except UserError as error:
            self._shadow.refuse(version, str(error))

    def _take_label(self, label: Label, name: str, gateways: list[str]) -> list[Event]:
        """A label that comes again changes nothing, but is answered again: the first answer may have been lost."""
        is_repeat = self._replays.has_seen(label.id, label.issued)
        if is_repeat:
            self._problems.report("repeated_labels", "a label was refused: it was already taken, and is answered again")
        subject = None if label.revokes else self._subject_of(label, gateways)
        events = []
        if not is_repeat and not (subject and subject.refusal):
            self._replays.remember(label.id, label.issued)
            if subject:
                events = self._corrections.apply(label, subject, self._addressee(name))
            else:
                self._suppression.withdraw([str(label.revokes)])
        self._answer(name, label.id, subject)
        return events

    def _take_device_command(self, command: ChangeDevice, name: str, gateways: list[str]) -> list[Event]:
        request = command.request
        if request.gateway is None and len(gateways) == 1:
            request.gateway = gateways[0]
        events = []
        refusal = None
        if not self._replays.has_seen(command.id, command.issued):
            try:
                events = self._change_device(request)
                self._replays.remember(command.id, command.issued)
            except UserError as error:
                refusal = Subject(gateway="", host="", refusal=str(error))
        self._answer(name, command.id, refusal)
        return events

    def _carry_out(self, command: Command, name: str, gateways: list[str]) -> None:
        if isinstance(command, Preview):
            self._answer(name, command.id, self._subject_of(command.label, gateways), with_conversations=True)
            return
        if not self._replays.has_seen(command.id, command.issued):
            self._replays.remember(command.id, command.issued)
            match command:
                case Standing():
                    self._suppression.set_standing(command.labels, self._addressee(name))
                case EndTrial():
                    self._shadow.end(command.version)
                case Notice():
                    log.warning("the trainer says: %s", command.text)
        self._answer(name, command.id, None)

    def _addressee(self, name: str) -> str:
        return OWN_NAME if name == self._settings.name else name

    def _subject_of(self, label: Label, gateways: list[str]) -> Subject:
        try:
            return self._corrections.subject_of(label, gateways)
        except (UserError, ValueError) as error:
            return Subject(gateway="", host="", refusal=str(error))

    def _answer(self, name: str, message_id: str, subject: Subject | None, with_conversations: bool = False) -> None:
        feedback = Feedback(group=self._settings.group, model_version=self._pipeline.model_version, label_id=message_id)
        if subject:
            feedback.refusal = subject.refusal and subject.refusal[:MAX_REASON_LENGTH]
            feedback.rows = subject.rows
            feedback.scopes = subject.scopes
            if with_conversations:
                feedback.conversations = subject.conversations
            else:
                feedback.ordinary = subject.ordinary
        self._send(FEEDBACK, name, msgspec.json.encode(feedback))
