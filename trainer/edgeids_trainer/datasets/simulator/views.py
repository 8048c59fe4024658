"""How exporters differ in what they make of the same traffic."""

import numpy as np

from edgeids_streams.records.flows import TCP, Flows, State
from edgeids_trainer.datasets.simulator.traffic import Traffic

_VOLUMES = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")
_INTERIM_RECORDS = 4


def exported(t: Traffic) -> Flows:
    """The site's flows, with one exporter's quirks and in its order."""
    flows = Flows.join([*t.parts, Flows.empty()])
    if t.chance(0.08):  # A mirror port that shows each packet twice.
        for name in _VOLUMES:
            vars(flows)[name] *= 2
    if t.splits_retries and t.chance(0.08):  # Checksum offload hides what a host sends.
        hidden = (flows.dst_packets > 0) & (flows.label == 0)
        flows.src_packets[hidden] = flows.src_bytes[hidden] = 0
    lost = (t.rng.random(len(flows)) < t.log(1e-4, 0.03)) & (flows.src_packets < 100) & (flows.label == 0)
    flows.dst_packets[lost] = flows.dst_bytes[lost] = flows.state[lost] = 0
    if t.splits_retries:
        waits = np.where(flows.proto == TCP, 5, np.where(flows.dport == 53, 10, 60))
        return flows[(flows.end + waits).argsort(kind="stable")]
    if t.chance(0.6):
        flows = _with_interim_records(flows, t.pick([5, 30, 60, 120]))
    if t.chance(0.15):
        flows.start = np.floor(flows.start)
    sweep = t.pick([0.01, 1, 10, 60, 600])  # A cache that is emptied so often, in no order.
    return flows[(flows.end // sweep + t.rng.random(len(flows))).argsort()]


def _with_interim_records(flows: Flows, timeout: float) -> Flows:
    parts = [flows]
    for step in range(_INTERIM_RECORDS):
        part = flows[flows.duration > timeout * 3**step]
        for name in _VOLUMES:
            vars(part)[name] = np.ceil(vars(part)[name] * timeout * 3**step / part.duration)
        part.duration[:], part.continued[:] = timeout * 3**step, step > 0
        part.state[part.state == State.CLOSED] = State.OPEN
        parts.append(part)
    flows.continued = flows.duration > timeout
    return Flows.join(parts)
