"""Takes new models: verifies each, tries it on recent rows, and keeps the last good one."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from edgeids_agent.state.database import Store
from edgeids_models.bundle import Bundle
from edgeids_models.inference.corrections import entries_of
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol.messages import TrialReport
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log
from edgeids_streams.runtime.storage import write_atomically

if TYPE_CHECKING:
    from edgeids_models.signing import Trust

MIN_FLAGGED_TO_REFUSE = 20
MAX_REASON_LENGTH = 256


def load_trust(paths: Sequence[str]) -> "Trust | None":
    if not paths:
        return None
    from edgeids_models.signing import Trust

    try:
        return Trust([Path(path).read_bytes() for path in paths])
    except OSError as error:
        raise UserError(f"cannot read the key {error.filename}: {error.strerror}") from None


class ModelUpdates:
    def __init__(
        self,
        base: Bundle,
        trust: "Trust | None",
        group: str,
        pin: int | None,
        folder: Path,
        store: Store,
        problems: Problems,
    ) -> None:
        self.trust = trust
        self._group = group
        self._pin = pin
        self._store = store
        self._problems = problems
        self._kind = base.manifest.kind
        self._files = folder / "model.signed", folder / "previous-model.signed"
        self._newest = store.note("versions", dict[str, int], {})  # The highest version taken under each key.
        self._running_digest = b""
        self._refusal: str | None = None
        self.scorer = self._saved(base) or Scorer(base)
        if self._lacks_pinned_version:
            log.warning("%s", self.declined)

    @property
    def _lacks_pinned_version(self) -> bool:
        return self._pin not in (None, self.scorer.manifest.version)

    @property
    def declined(self) -> str | None:
        """Why this agent does not run the model that it should."""
        if self._lacks_pinned_version:
            running = self.scorer.manifest.version
            return f"this agent is pinned to version {self._pin}, which it does not have, so it runs version {running}"
        return self._refusal

    def _saved(self, base: Bundle) -> Scorer | None:
        """The last model taken, which stands in for --model unless that is pinned or of another kind."""
        if self.trust is None or base.manifest.version == self._pin:
            return None
        for path in filter(Path.exists, self._files):
            try:
                message = path.read_bytes()
                key_id, bundle = self.trust.bundle(message, self._group, self._kind, {})
                scorer = Scorer(bundle)
            except (UserError, OSError) as error:
                self._problems.report("damaged_files", f"{path} is not used: {error}")
                continue
            if self._pin in (None, bundle.manifest.version):
                self._newest[key_id] = bundle.manifest.version  # If a newer one was lost, it may be taken again.
                self._running_digest = _digest(message)
                return scorer
        self._newest = {key: version - 1 for key, version in self._newest.items()}
        return None

    def offer(self, message: bytes, compare: Callable[[Scorer], TrialReport], max_flagged: float) -> bool:
        """Whether `scorer` is now the model in the message. It may flag the share `max_flagged` of ordinary rows."""
        if not message or _digest(message) == self._running_digest:  # A broker repeats it at each connection.
            return False
        try:
            key_id, bundle = self._verified(message)
            if bundle.manifest.version == self._pin == self.scorer.manifest.version:
                return False
            scorer = self.load(bundle)
            # What a withdrawn label or model hid looks ordinary here, and the operator means it to be flagged.
            undoes = bundle.manifest.undone_at > self._newest.get(key_id, 0)
            if not undoes and self._pin is None:
                _check_flagged(compare(scorer), max_flagged)
        except UserError as error:
            self._refusal = str(error)[:MAX_REASON_LENGTH]
            self._problems.report("refused_models", f"a model was refused: {error}")
            return False
        self._newest[key_id] = bundle.manifest.version
        self._store.set_note("versions", self._newest)
        self._keep(message)
        self.scorer = scorer
        self._running_digest = _digest(message)
        self._refusal = None
        return True

    def _verified(self, message: bytes) -> tuple[str, Bundle]:
        if self.trust is None:
            raise UserError("this agent has no --trust key")
        # A pin names the one version to take, which may be older than the last.
        key_id, bundle = self.trust.bundle(message, self._group, self._kind, {} if self._pin else self._newest)
        if self._pin not in (None, bundle.manifest.version):
            raise UserError(f"version {bundle.manifest.version} is not {self._pin}, to which this agent is pinned")
        return key_id, bundle

    def load(self, bundle: Bundle) -> Scorer:
        """Raises UserError if this agent cannot run the bundle."""
        manifest = bundle.manifest
        if manifest.kind != self._kind:
            raise UserError(f"version {manifest.version} takes {manifest.kind}, and this agent reads {self._kind}")
        # The readers were set up for the running model, and may keep only the columns that it takes.
        columns = self.scorer.expects(InputSpec()).schema
        if columns is not None and not manifest.encoder.schema.items() <= columns.items():
            raise UserError(f"version {manifest.version} takes columns that this agent does not read")
        entries_of(bundle)
        return Scorer(bundle)

    def _keep(self, message: bytes) -> None:
        current, previous = self._files
        try:
            if current.exists():
                write_atomically(previous, current.read_bytes())
            write_atomically(current, message)
        except OSError as error:
            self._problems.report("disk_errors", f"cannot write {current}: {error.strerror}")


def _check_flagged(report: TrialReport, max_flagged: float) -> None:
    if report.refusal:
        raise UserError(f"version {report.version}: {report.refusal}")
    if report.would_flag > max(MIN_FLAGGED_TO_REFUSE, report.passed * max_flagged):
        raise UserError(
            f"version {report.version} would flag {report.would_flag} of {report.passed} recent ordinary rows"
        )


def _digest(message: bytes) -> bytes:
    return hashlib.sha256(message).digest()
