"""Version 1 of Corelight's Community ID, with seed 0: a hash by which other tools know the same flow."""

import binascii
import hashlib
import struct

from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, ICMPV6, SCTP, TCP, UDP

_SEED = bytes(2)
_HAVE_PORTS = frozenset({TCP, UDP, SCTP, ICMP, ICMPV6})
_WITH_PORTS = struct.Struct("!BxHH")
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
    first = (src.removeprefix(addresses.V4_PREFIX), sport)
    second = (dst.removeprefix(addresses.V4_PREFIX), dport)
    if second < first and not has_direction:
        first, second = second, first
    rest = _WITH_PORTS.pack(protocol, first[1], second[1]) if protocol in _HAVE_PORTS else bytes([protocol, 0])
    digest = hashlib.sha1(_SEED + first[0] + second[0] + rest, usedforsecurity=False).digest()
    return "1:" + binascii.b2a_base64(digest, newline=False).decode()
