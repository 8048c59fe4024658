"""`edgeids aggregate`: the fleet's logic as a Faust application. Any number of workers share the work.

Alerts arrive keyed by gateway, so their sightings are keyed again by what was sighted. The table of those has
a changelog, from which a worker takes over the partitions of one that died.
"""

import logging
import os
import threading
import time
import zlib
from typing import Any

import msgspec

from edgeids_streams.brokers.interface import BrokerSettings
from edgeids_streams.protocol import eve, messages
from edgeids_streams.protocol.messages import Samples
from edgeids_streams.protocol.topics import ALERTS, SAMPLES
from edgeids_streams.runtime.errors import UserError, missing_extra
from edgeids_streams.runtime.problems import Problems, log
from edgeids_trainer.fleet.correlation import Correlation, Sighting
from edgeids_trainer.fleet.thinning import Thinning

try:
    import faust
    from faust.transport.drivers import aiokafka as driver
except ImportError:
    raise missing_extra("trainer", "Aggregation") from None

BUCKETS = 4096  # The table has at most so many keys, whatever is sighted.
STALLED_SECONDS = 180
METADATA_SECONDS = 5


class _Rewinding(driver.Consumer):
    """Faust drops what it fetches during a rebalance, and rewinds only the partitions that have a commit."""

    async def seek_to_committed(self) -> Any:
        committed = await super().seek_to_committed()
        changelogs = self.app.tables.changelog_topics
        fresh = [part for part, offset in committed.items() if not offset and part.topic not in changelogs]
        if fresh:
            await self.seek_wait(await self.earliest_offsets(*fresh))
        return committed


def aggregate(
    broker: BrokerSettings, correlation: Correlation, partitions: int, replicas: int, app_id: str, folder: str
) -> None:
    if not broker.is_kafka:
        raise UserError("aggregate runs on Kafka; on MQTT the trainer does the same work itself")
    app = _app(broker, partitions, replicas, app_id, folder)
    problems = Problems()
    thinning = Thinning()
    raw = {"key_serializer": "raw", "value_serializer": "raw"}
    alerts = app.topic(broker.topic(ALERTS), **raw)
    samples = app.topic(broker.topic(SAMPLES), **raw)
    thinned = app.topic(broker.topic(SAMPLES) + ".thinned", **raw)
    sightings = app.topic(f"{app_id}-sightings", partitions=partitions, internal=True, **raw)
    table = app.Table("sighted", default=str, partitions=partitions)
    progress = threading.Event()

    @app.agent(samples)
    async def thin(stream: Any) -> None:
        async for key, value in stream.items():
            try:
                kept = thinning.thin(repr(key), messages.parse(value or b"", Samples))
            except ValueError as error:
                problems.report("refused_samples", f"samples refused: {error}")
                continue
            if kept.reasons:
                await (await thinned.send(key=key, value=msgspec.json.encode(kept)))

    @app.agent(alerts)
    async def sort(stream: Any) -> None:
        async for event in stream.events():
            try:
                found = correlation.sightings(
                    (event.key or b"").decode()[:64],
                    eve.decode(event.value or b""),
                    event.message.timestamp,
                )
            except ValueError as error:
                problems.report("refused_alerts", f"an alert was refused: {error}")
                continue
            for sighting in found:
                bucket = b"%d" % (zlib.crc32(sighting.key.encode()) % BUCKETS)
                await (await sightings.send(key=bucket, value=msgspec.json.encode(sighting)))

    @app.agent(sightings)
    async def correlate(stream: Any) -> None:
        async for bucket, value in stream.items():
            progress.set()
            if value:
                state = msgspec.json.decode(table[bucket.decode()] or "{}")
                if alert := correlation.add(state, msgspec.json.decode(value, type=Sighting)):
                    await (await alerts.send(key=b"fleet", value=alert))
                table[bucket.decode()] = msgspec.json.encode(state).decode()

    @app.timer(STALLED_SECONDS / 9)
    async def ping() -> None:
        """Faust's consumers are known to stall. A worker writes to a partition of its own to see that it reads."""
        own = [part.partition for part in app.assignor.assigned_actives() if part.topic == sightings.get_topic_name()]
        if own:
            await sightings.send(key=b"ping", value=b"", partition=own[0])
        else:
            progress.set()

    @app.on_rebalance_complete.connect
    async def ready(*_: Any, **__: Any) -> None:
        # Next Faust rewinds, empties its queues and resumes. A record fetched between the first two would be lost.
        app.consumer.stop_flow()
        log.info("this worker has %d partitions", len(app.assignor.assigned_actives()))

    threading.Thread(target=_watch, args=[progress], daemon=True).start()
    worker = faust.Worker(app, loglevel=logging.ERROR, quiet=True, redirect_stdouts=False)
    worker.spinner = None
    worker.execute_from_commandline()


def _watch(progress: threading.Event) -> None:
    while progress.wait(STALLED_SECONDS):
        progress.clear()
        time.sleep(5)
    log.error("nothing was read for %d s; stopping, so that this worker can be started again", STALLED_SECONDS)
    os._exit(1)


def _app(broker: BrokerSettings, partitions: int, replicas: int, app_id: str, folder: str) -> Any:
    user, password = broker.login
    context = broker.tls()
    credentials = faust.SSLCredentials(context) if context else None
    if user:
        credentials = faust.SASLCredentials(
            username=user, password=password, ssl_context=context, mechanism=broker.sasl_mechanism
        )
    app = faust.App(
        app_id,
        broker=[f"kafka://{host}:{port}" for host, port in broker.servers],
        broker_credentials=credentials,
        broker_session_timeout=10,
        broker_commit_interval=1,
        store="memory://",
        datadir=folder,
        topic_partitions=partitions,
        topic_replication_factor=replicas,
        topic_disable_leader=True,
        table_standby_replicas=0,  # A table in memory is read again from its changelog in any case.
        stream_recovery_delay=1,
        # A topic that is made after the group has formed is read only once the metadata is fetched again.
        consumer_metadata_max_age_ms=METADATA_SECONDS * 1000,
        producer_metadata_max_age_ms=METADATA_SECONDS * 1000,
        web_enabled=False,
    )
    app.transport.Consumer = _Rewinding
    return app
