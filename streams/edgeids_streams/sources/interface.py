"""Meters a live interface, named as `interface://eth0`."""

import ctypes
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.packets import captures
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sources.source import Source, SourceContext

MAX_WAITING = 8192
_PR_SET_PDEATHSIG = 1


def _die_with_parent() -> None:
    """NFStream forks its meter, which would otherwise ignore SIGTERM as we do, and outlive a killed agent."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value)


def _expire_by_the_clock() -> None:
    """NFStream ends idle flows only when a packet comes, so on a quiet link a scan would never be reported."""
    from nfstream import meter

    lock, scan, arguments = threading.Lock(), meter.meter_scan, list[Any]()

    def locked(work: Callable[..., int], *given: Any) -> int:
        with lock:
            return work(*given)

    def noted(tick: int, *rest: Any) -> int:
        arguments[:] = rest
        return locked(scan, tick, *rest)

    def keep_scanning() -> None:
        while True:
            if not (arguments and locked(scan, int(time.time() * 1000), *arguments)):
                time.sleep(1)

    meter.consume, meter.meter_scan = partial(locked, meter.consume), noted
    threading.Thread(target=keep_scanning, daemon=True).start()


class Interface(Source):
    def __init__(self, url: str, context: SourceContext, state: bytes | None) -> None:
        super().__init__(url, context, state)
        self._meter = captures.meter(url.removeprefix("interface://"))
        os.register_at_fork(after_in_child=_die_with_parent)
        os.register_at_fork(after_in_child=_expire_by_the_clock)
        self._flows: queue.Queue[Any] = queue.Queue(MAX_WAITING)

    def _run(self) -> None:
        # NFStream gives one flow at a time and blocks in between, so another thread gathers them.
        threading.Thread(target=self._gather, daemon=True).start()
        assembly = Assembly()
        while not self._stop.wait(0.1):
            flows = [self._flows.get() for _ in range(self._flows.qsize())]
            if flows:
                self._deliver(assembly.add(captures.to_records(flows), one_way=False))

    def _gather(self) -> None:
        reason: object = "the capture ended"
        try:
            for flow in self._meter:
                self._flows.put(flow)
        except (ValueError, OSError) as error:
            reason = error
        if not self._stop.is_set():
            self._context.inbox.wake(UserError(f"cannot capture from {self.url}: {reason}; it needs CAP_NET_RAW"))
