"""Decides when the agent's state is saved, and gathers it from the parts that own it."""

from pathlib import Path

from edgeids_agent.connections import Connections
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.device_keeper import DeviceKeeper
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.learning.recent import RecentRows
from edgeids_agent.state import checkpoint
from edgeids_agent.state.checkpoint import SavedState
from edgeids_agent.state.database import Store
from edgeids_streams.runtime.timers import Every

FIRST_CHECKPOINT_SECONDS = 60
MIN_CHECKPOINT_SECONDS = 300
MAX_CHECKPOINT_SECONDS = 2 * 3600
MAX_LOGGED_CHECKPOINT_SECONDS = 8 * 3600  # With all input in the log, a longer wait only makes a replay longer.
BYTES_A_SECOND = 15e6 / 86_400  # A larger checkpoint is written less often, to spare an SD card.


class Checkpointer:
    def __init__(
        self,
        path: Path,
        pipeline: Pipeline,
        recent: RecentRows,
        history: IncidentHistory,
        connections: Connections,
        store: Store,
        keeper: DeviceKeeper,
        input_is_logged: bool,
    ) -> None:
        self._path = path
        self._pipeline = pipeline
        self._recent = recent
        self._history = history
        self._connections = connections
        self._store = store
        self._keeper = keeper
        self._input_is_logged = input_is_logged
        self._timer = Every(FIRST_CHECKPOINT_SECONDS)
        self._saved_at = self._progress()
        self._failing = False

    def save_if_due(self) -> None:
        log_is_full = self._connections.messages.log.is_full and not self._failing
        is_due = self._timer.due() or log_is_full
        if is_due:
            self.save()
        # The log is replayed into the profiles too. Counts that were saved after the checkpoint would be added twice.
        if is_due or not self._input_is_logged:
            self._keeper.save_counts_if_due()

    def save(self) -> None:
        """Writes nothing if no input has come since the last time."""
        progress = self._progress()
        if progress == self._saved_at:
            return
        self._history.save()
        self._store.commit()
        state = SavedState.join([self._pipeline.save(), self._recent.save(), self._connections.save()])
        messages = self._connections.messages
        state.values["generation"] = messages.log.generation + 1
        self._failing = not checkpoint.save(self._path, state, self._pipeline.context.problems)
        if not self._failing:
            messages.restart_log()
            earned_seconds = self._path.stat().st_size / BYTES_A_SECOND
            longest = MAX_LOGGED_CHECKPOINT_SECONDS if self._input_is_logged else MAX_CHECKPOINT_SECONDS
            self._timer = Every(min(max(earned_seconds, MIN_CHECKPOINT_SECONDS), longest))
        self._saved_at = progress

    def _progress(self) -> tuple[int, SavedState]:
        return self._pipeline.batches, self._connections.save()
