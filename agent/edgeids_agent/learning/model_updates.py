"""Takes new models: verifies each, tries it on recent rows, and keeps the last good one."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from edgeids_agent.state.database import Store
from edgeids_models.bundle import Bundle, Manifest
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.runtime.storage import write_atomically

if TYPE_CHECKING:
    from edgeids_models.signing import Trust

MIN_FLAGGED_TO_REFUSE = 20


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
        self.trust, self._group, self._pin, self._store, self._problems = trust, group, pin, store, problems
        self._kind = base.manifest.kind
        self._files = folder / "model.signed", folder / "previous-model.signed"
        self._newest = store.note("versions", dict[str, int], {})
        self._running = b""
        self.declined: str | None = None
        self.scorer = self._saved(base) or Scorer(base)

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
                # If a newer one was lost, it may be taken again.
                self._newest[key_id], self._running = bundle.manifest.version, _digest(message)
                return scorer
        self._newest = {key: version - 1 for key, version in self._newest.items()}
        return None

    def offer(self, message: bytes, ordinary: Features | None, max_flagged: float) -> bool:
        """Whether `scorer` is now the model in the message. It may flag the share `max_flagged` of `ordinary`."""
        if not message or _digest(message) == self._running:  # A broker repeats it at each connection.
            return False
        try:
            if self.trust is None:
                raise UserError("this agent has no --trust key")
            key_id, bundle = self.trust.bundle(message, self._group, self._kind, self._newest)
            scorer = self._tried(bundle, ordinary, max_flagged)
        except UserError as error:
            self.declined = str(error)[:256]
            self._problems.report("refused_models", f"a model was refused: {error}")
            return False
        self._newest[key_id] = bundle.manifest.version
        self._store.set_note("versions", self._newest)
        self._keep(message)
        self.scorer, self._running, self.declined = scorer, _digest(message), None
        return True

    def _tried(self, bundle: Bundle, ordinary: Features | None, max_flagged: float) -> Scorer:
        manifest = bundle.manifest
        if self._pin not in (None, manifest.version):
            raise UserError(f"version {manifest.version} is not {self._pin}, to which this agent is pinned")
        if not self._is_read(manifest):
            raise UserError(f"version {manifest.version} takes columns that this agent does not read")
        scorer = Scorer(bundle)
        if ordinary and set(manifest.encoder.names) <= set(ordinary.names):
            flagged = int((scorer(ordinary).label > 0).sum())
            if flagged > max(MIN_FLAGGED_TO_REFUSE, len(ordinary) * max_flagged):
                raise UserError(
                    f"version {manifest.version} would flag {flagged} of {len(ordinary)} recent ordinary rows"
                )
        return scorer

    def _is_read(self, manifest: Manifest) -> bool:
        """The readers were set up for the running model, and may keep only the columns that it takes."""
        columns = self.scorer.expects(InputSpec()).schema
        return columns is None or manifest.encoder.schema.items() <= columns.items()

    def _keep(self, message: bytes) -> None:
        current, previous = self._files
        try:
            if current.exists():
                write_atomically(previous, current.read_bytes())
            write_atomically(current, message)
        except OSError as error:
            self._problems.report("disk_errors", f"cannot write {current}: {error.strerror}")


def _digest(message: bytes) -> bytes:
    return hashlib.sha256(message).digest()
