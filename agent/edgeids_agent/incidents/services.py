"""Where flows went, in the form that corrections and suppression match on."""

from collections.abc import Callable

import numpy as np

from edgeids_models.inference.corrections import Services, address_digests, domain_digest
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import PORT_PROTOCOLS, Flows
from edgeids_streams.records.hash_table import address_key, mix

# The registered domain by which a client knows a server, or an empty string. Both are packed addresses.
DomainOf = Callable[[bytes, bytes], str]


def services_of(flows: Flows, domain_of: DomainOf) -> Services:
    return Services(
        protocol_and_port=flows.protocol_and_port,
        addresses=lambda rows: address_digests(flows.dst[rows]),
        domains=lambda rows: domain_digests(flows.src[rows], flows.dst[rows], domain_of),
    )


def domain_digests(src: np.ndarray, dst: np.ndarray, domain_of: DomainOf) -> np.ndarray:
    """Looks each pair of addresses up once."""
    pairs = mix(address_key("", src), dst[:, 0], dst[:, 1])
    _, firsts, pair_of_row = np.unique(pairs, return_index=True, return_inverse=True)
    domains = map(domain_of, addresses.packed(src[firsts]), addresses.packed(dst[firsts]))
    return np.array([domain_digest(domain) for domain in domains], np.uint64)[pair_of_row]


def service_of(flow: ExampleFlow, domain: str) -> Services:
    return Services.of_digests(
        np.array([protocol_and_port_of(flow)], np.uint32),
        address_digests(addresses.column([flow.dst])),
        np.array([domain_digest(domain)], np.uint64),
    )


def protocol_and_port_of(flow: ExampleFlow) -> int:
    return flow.proto << 16 | (flow.dport if flow.proto in PORT_PROTOCOLS else 0)
