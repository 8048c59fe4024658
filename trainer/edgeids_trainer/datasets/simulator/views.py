"""How exporters differ in what they make of the same traffic."""

import numpy as np

from edgeids_streams.assembly.unseen_replies import usual_reply_bytes
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import TCP, Flows, State
from edgeids_trainer.datasets.simulator.traffic import Traffic

_VOLUMES = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")
_INTERIM_RECORDS = 4
_MIN_DATA_PACKET_BYTES = 90


def exported(sim: Traffic) -> Flows:
    """The site's flows, with one exporter's quirks and in its order."""
    flows = sim.flows()
    if sim.chance(0.08):  # A mirror port that shows each packet twice.
        for name in _VOLUMES:
            vars(flows)[name] *= 2
    if sim.splits_retries and sim.chance(0.08):  # Checksum offload hides what a host sends.
        hidden = (flows.dst_packets > 0) & (flows.label == 0)
        flows.src_packets[hidden] = 0
        flows.src_bytes[hidden] = 0
    lost = sim.mask(len(flows), sim.log_uniform(1e-4, 0.03)) & (flows.src_packets < 100) & (flows.label == 0)
    if sim.chance(0.04):  # The replies take another route. What a connection sends still shows that it was accepted.
        has_data = flows.src_bytes > _MIN_DATA_PACKET_BYTES * flows.src_packets
        lost |= (flows.proto == TCP) & has_data & (flows.src_packets < 1000) & (flows.label == 0)
    for name in ("dst_packets", "dst_bytes", "state"):
        vars(flows)[name][lost] = 0
    if sim.chance(0.04):
        _estimate_replies(flows)
    if sim.splits_retries:
        waits = np.where(flows.proto == TCP, 5, np.where(flows.dport == 53, 10, 60))
        return flows[(flows.end + waits).argsort(kind="stable")]
    if sim.chance(0.6):
        flows = _with_interim_records(flows, sim.pick([5, 30, 60, 120]))
    if sim.chance(0.15):
        flows.start = np.floor(flows.start)
    flush_seconds = sim.pick([0.01, 1, 10, 60, 600])  # A cache that is emptied so often, in no order.
    return flows[(flows.end // flush_seconds + sim.rng.random(len(flows))).argsort()]


def _estimate_replies(flows: Flows) -> None:
    """What the agent makes of an exporter that it knows to show one direction only."""
    accepted = ~flows.failed & (flows.src_packets > 0)
    rows = np.flatnonzero(accepted | (flows.proto != TCP) & (flows.label == 0) & ~addresses.is_group(flows.dst))
    packets = flows.src_packets[rows]
    flows.dst_packets[rows] = packets
    flows.dst_bytes[rows] = usual_reply_bytes(packets, flows.src_bytes[rows], flows.proto[rows] == TCP)


def _with_interim_records(flows: Flows, timeout: float) -> Flows:
    parts = [flows]
    for step in range(_INTERIM_RECORDS):
        part = flows[flows.duration > timeout * 3**step]
        for name in _VOLUMES:
            vars(part)[name] = np.ceil(vars(part)[name] * timeout * 3**step / part.duration)
        part.duration[:] = timeout * 3**step
        part.continued[:] = step > 0
        part.state[part.state == State.CLOSED] = State.OPEN
        parts.append(part)
    flows.continued = flows.duration > timeout
    return Flows.join(parts)
