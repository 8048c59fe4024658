"""How the agent shows that it is alive: Prometheus metrics, and systemd's watchdog."""

import os
import socket
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

from edgeids_streams.protocol.messages import Status
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import BAD_RECORDS, log

DEFAULT_ADDRESS = "127.0.0.1:9464"
STALLED_SECONDS = 60
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


def host_and_port(text: str, option: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise UserError(f"{option} is written HOST:PORT, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


class Metrics:
    def __init__(self, status: Callable[[], Status]) -> None:
        self._status, self.alive = status, time.monotonic()
        self._counts, self._seconds = [0] * (len(_BUCKETS) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(_BUCKETS, seconds)] += 1
        self._seconds += seconds

    def serve(self, address: str) -> None:
        """Listens at once, but loads the library at the first request: many gateways never get one."""
        if address == "off":
            return
        host, port = host_and_port(address, "--metrics")
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            if address != DEFAULT_ADDRESS:
                raise UserError(f"cannot serve metrics on {address}: {error.strerror}") from None
            log.warning("no metrics: %s is taken; choose another with --metrics", address)
            return
        threading.Thread(target=self._answer, args=[listener], daemon=True).start()

    def _answer(self, listener: socket.socket) -> None:
        while True:
            connection, sender = listener.accept()
            from prometheus_client import CollectorRegistry, MetricsHandler

            registry = CollectorRegistry()
            registry.register(self)
            with connection:
                connection.settimeout(5)
                try:
                    if time.monotonic() - self.alive > STALLED_SECONDS:
                        connection.sendall(b"HTTP/1.0 503 The run loop has stalled\r\n\r\n")
                    else:
                        MetricsHandler.factory(registry)(connection, sender, None)
                except OSError as error:
                    log.debug("a metrics request failed: %s", error)

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        status = self._status()
        yield CounterMetricFamily("edgeids_flows", "Flows or rows scored", status.flows)
        yield CounterMetricFamily("edgeids_bad_records", "Records skipped", status.problems.get(BAD_RECORDS, 0))
        yield CounterMetricFamily("edgeids_drops", "Flows and messages dropped at a limit", status.drops)
        problems = CounterMetricFamily("edgeids_problems", "Everything skipped, dropped or refused", labels=["kind"])
        for kind, count in status.problems.items():
            problems.add_metric([kind], count)
        yield problems
        yield GaugeMetricFamily("edgeids_lag_seconds", "From the end of the latest flow to its verdict", status.lag)
        yield GaugeMetricFamily("edgeids_spool_bytes", "Messages that wait on the disk", status.spool)
        yield GaugeMetricFamily("edgeids_open_incidents", "Incidents that are open", status.incidents)
        yield GaugeMetricFamily("edgeids_model_version", "The running model", status.model_version)
        buckets = list(zip([*map(str, _BUCKETS), "+Inf"], accumulate(self._counts), strict=True))
        yield HistogramMetricFamily(
            "edgeids_latency_seconds", "From a batch's arrival to its alerts", buckets, self._seconds
        )


class Watchdog:
    """Speaks systemd's notify protocol, if the process was started with it."""

    def __init__(self) -> None:
        self._address = os.environ.get("NOTIFY_SOCKET", "")
        self._fed = 0.0

    def feed(self) -> None:
        if self._address and time.monotonic() - self._fed >= 1:
            message, self._fed = b"WATCHDOG=1" if self._fed else b"READY=1\nWATCHDOG=1", time.monotonic()
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as connection:
                try:
                    connection.sendto(message, "\0" + self._address[1:] if self._address[0] == "@" else self._address)
                except OSError as error:
                    log.debug("the watchdog was not fed: %s", error)
