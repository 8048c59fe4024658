"""Version 1 of Corelight's Community ID, with seed 0: a hash by which other tools know the same flow."""

import base64
import hashlib
import struct

from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, ICMPV6, SCTP, TCP, UDP

_SEED = bytes(2)
_REQUESTS_AND_REPLIES = {
    ICMP: ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
    ICMPV6: ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}
_ICMP_COUNTERPARTS = {
    protocol: dict(pairs) | {reply: request for request, reply in pairs}
    for protocol, pairs in _REQUESTS_AND_REPLIES.items()
}


def community_id(src: bytes, dst: bytes, sport: int, dport: int, protocol: int) -> str:
    """The addresses are packed. For ICMP, `sport` is the type and `dport` the code."""
    has_direction = False
    if protocol in _ICMP_COUNTERPARTS:
        has_direction = sport not in _ICMP_COUNTERPARTS[protocol]
        dport = _ICMP_COUNTERPARTS[protocol].get(sport, dport)
    ends = [(src.removeprefix(addresses.V4_PREFIX), sport), (dst.removeprefix(addresses.V4_PREFIX), dport)]
    (first_address, first_port), (second_address, second_port) = ends if has_direction else sorted(ends)
    data = _SEED + first_address + second_address + bytes([protocol, 0])
    if protocol in (TCP, UDP, SCTP, ICMP, ICMPV6):
        data += struct.pack("!HH", first_port, second_port)
    return "1:" + base64.b64encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()
