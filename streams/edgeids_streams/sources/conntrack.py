"""Reads flows from this machine's kernel, named as `conntrack://`."""

import contextlib
import logging
import time

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.conntrack import schedule, settings
from edgeids_streams.conntrack.entries import decode_entries
from edgeids_streams.conntrack.netlink import CHUNK_BYTES, ConntrackSockets
from edgeids_streams.conntrack.tracker import ConnectionTracker
from edgeids_streams.records.exported import Records
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sources.source import Source, SourceContext

log = logging.getLogger("edgeids")

URL = "conntrack://"
EVENT_INTERVAL = 0.75
MAX_EVENT_CHUNKS = 16  # More than the socket holds, so that a flood of events cannot put off the next listing.


class Conntrack(Source):
    """Its state is the time up to which connections were reported, so that a restart takes up from there."""

    def __init__(self, url: str, context: SourceContext, state: bytes | None) -> None:
        super().__init__(url, context, state)
        if url != URL:
            raise UserError(f"write {URL} with nothing after it; it reads the connections of every interface")
        self._kernel = settings.KernelSettings()
        try:
            self._sockets = ConntrackSockets()
        except PermissionError:
            raise UserError(f"cannot read {url}: it needs CAP_NET_ADMIN") from None
        except OSError as error:
            raise UserError(f"cannot read {url}: {error.strerror}; it needs Linux's nf_conntrack_netlink") from None
        if not self._kernel.is_loaded() or self._kernel.advice(settings.ACCOUNTING, settings.EVENTS):
            self.check()
        since = min(float(state), time.time()) if state else time.time()
        self._tracker = ConnectionTracker(since, self._kernel.timeouts())
        self._schedule = schedule.ListingSchedule()
        self._entry_count = self._kernel.entry_count()
        self._assembly = Assembly(url, context.problems)

    def check(self) -> None:
        with contextlib.closing(self._sockets):
            if not self._kernel.is_loaded():
                raise UserError(f"cannot read {self.url}: {settings.NOT_LOADED}")
            if faults := self._faults():
                raise UserError(f"{self.url} lacks kernel settings: {faults}")
            try:
                for _ in self._sockets.dump():
                    pass
            except OSError as error:
                raise UserError(f"cannot list connections: {error}; it needs nf_conntrack_netlink") from None

    def _faults(self) -> str:
        advice = self._kernel.advice(settings.ACCOUNTING, settings.EVENTS, settings.TIMESTAMPS)
        return "; ".join(filter(None, [advice, "" if self._kernel.is_tracking() else settings.NOT_TRACKING]))

    def _run(self) -> None:
        with contextlib.closing(self._sockets):
            self._schedule.note_change(time.monotonic())
            while not self._stop.is_set():
                if self._schedule.is_due(time.monotonic()):
                    cpu_before = time.thread_time()
                    self._list_table()
                    self._schedule.note_listing(time.monotonic(), time.thread_time() - cpu_before)
                self._stop.wait(EVENT_INTERVAL)
                self._read_events()
                self._watch_entry_count()
            self._list_table(flush=True)

    def _watch_entry_count(self) -> None:
        """A connection that begins raises the count, unless another ends meanwhile, which makes an event."""
        count = self._kernel.entry_count()
        if count != self._entry_count:
            self._entry_count = count
            self._schedule.note_change(time.monotonic())

    def _list_table(self, flush: bool = False) -> None:
        began = time.time()
        had_uncounted = self._tracker.uncounted
        for messages in self._sockets.dump():
            if entries := decode_entries(messages):
                self._report(self._tracker.listed(entries, time.time(), flush))
        self._tracker.end_listing(began)
        if flush:
            self._read_events()
            self.state = str(began).encode()
        if self._tracker.uncounted and not had_uncounted:
            log.warning(
                "%s: %d connections began before %s was set, and are not seen until they are made again",
                *(self.url, self._tracker.uncounted, settings.ACCOUNTING),
            )
        if faults := self._faults():
            self._context.problems.begin(self.url, faults)
        else:
            self._context.problems.end(self.url)

    def _read_events(self) -> None:
        for _ in range(MAX_EVENT_CHUNKS):
            messages = self._sockets.destroyed()
            if messages:
                self._schedule.note_change(time.monotonic())
            if entries := decode_entries(messages):
                self._report(self._tracker.destroyed(entries, time.time()))
            if len(messages) < CHUNK_BYTES:
                break
        if lost := self._sockets.lost():
            self._context.problems.report("lost_events", f"{self.url}: events come faster than they are read", lost)

    def _report(self, records: Records | None) -> None:
        if records:
            self._deliver(self._assembly.add(records, one_way=False))
            self.state = str(time.time() - schedule.MAX_INTERVAL).encode()  # Newer connections may be unreported.
