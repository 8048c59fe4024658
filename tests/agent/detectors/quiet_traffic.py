"""Made-up names and connections for the detectors of quiet attacks, written apart from the training generators."""

import base64
import random
from dataclasses import replace

import numpy as np

from edgeids_streams.records.addresses import pack
from edgeids_streams.records.names import NO_SUCH_DOMAIN, Lookup, Names
from tests import builders
from tests.builders import START

CAMERA = "192.168.1.30"
RESOLVER = "192.168.1.1"
SERVER = "203.0.113.77"
TXT = 16


def lookups(names, gap=1.0, client=CAMERA, resolver=RESOLVER, start=START, missing=False, answers=(), query_type=1):
    return Names(
        [
            Lookup(
                time=start + gap * number,
                client=pack(client),
                resolver=pack(resolver),
                name=name,
                query_type=query_type,
                response_code=NO_SUCH_DOMAIN if missing else 0,
                answers=tuple(map(pack, answers)),
            )
            for number, name in enumerate(names)
        ]
    )


def encoded_names(count, size=30, domain="t.quietpipe.net", encode=base64.b32encode):
    rng = random.Random(size)
    texts = (encode(rng.randbytes(size)).decode().lower().rstrip("=") for _ in range(count))
    return [".".join([*(text[at : at + 60] for at in range(0, len(text), 60)), domain]).strip(".") for text in texts]


def random_labels(count, length=12, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=length)) for _ in range(count)]


def check_ins(count=40, period=60, jitter=0.0, **given):
    """Small HTTPS exchanges with a server that has one short certificate. They begin well after the first names."""
    gaps = period * (1 - jitter * np.random.default_rng(1).random(count))
    usual = {"src": CAMERA, "dst": SERVER, "src_packets": 9, "dst_packets": 8, "src_bytes": 1300, "dst_bytes": 2100}
    flows = builders.flows(count, **usual | given)
    return replace(flows, start=START + max(1800, 4 * period) + gaps.cumsum())


def pieces(batch, size):
    if isinstance(batch, Names):
        return [Names(batch.lookups[at : at + size]) for at in range(0, len(batch), size)]
    return [batch[at : at + size] for at in range(0, len(batch), size)]


def open_incidents(pipeline, kind, *batches):
    """Those of one kind, after these batches."""
    for batch in batches:
        pipeline.process(batch)
    return [incident for incident in pipeline.tracker.open.values() if incident.kind is kind]
