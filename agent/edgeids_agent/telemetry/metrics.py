"""Serves the agent's Prometheus metrics."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from edgeids_streams.protocol.messages import Status
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.listening import host_and_port
from edgeids_streams.runtime.problems import BAD_RECORDS, log

DEFAULT_ADDRESS = "127.0.0.1:9464"
STALLED_SECONDS = 60
_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


class Metrics:
    """With the address `off`, the library is not even loaded."""

    def __init__(self, address: str, status: Callable[[], Status]) -> None:
        self._status = status
        self._stepped_at = time.monotonic()
        self._latency: Any = None
        if address != "off":
            self._serve(address)

    def observe_step(self, seconds: float, had_input: bool) -> None:
        self._stepped_at = time.monotonic()
        if had_input and self._latency:
            self._latency.observe(seconds)

    def _serve(self, address: str) -> None:
        import prometheus_client

        from edgeids_agent.telemetry.http_server import serve_in_background

        prometheus_client.disable_created_metrics()
        registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        self._latency = prometheus_client.Histogram(
            "edgeids_latency_seconds",
            "From a batch's arrival to its alerts",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._metrics_app = prometheus_client.make_wsgi_app(registry)
        host, port = host_and_port(address, "--metrics")
        try:
            serve_in_background(host, port, self._answer)
        except OSError as error:
            if address != DEFAULT_ADDRESS:
                raise UserError(f"cannot serve metrics on {address}: {error.strerror}") from None
            log.warning("no metrics: %s is taken; choose another with --metrics", address)

    def _answer(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if time.monotonic() - self._stepped_at > STALLED_SECONDS:
            start_response("503 The run loop has stalled", [])
            return []
        return self._metrics_app(environ, start_response)

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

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
