"""Writes NetFlow v9 and IPFIX from dictionaries of elements, and reads it back as flows."""

import struct

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.netflow import iana
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems
from tests.builders import START

NOW = int(START)
CLIENT = "10.0.0.5"
SERVER = "203.0.113.9"
FINISHED = 0x1B  # SYN, ACK, PSH and FIN.


def record(src=CLIENT, dst=SERVER, sport=50000, dport=443, proto=6, flags=FINISHED, packets=10, start=0, end=1):
    """Each packet has 100 bytes. With `packets` or `flags` as None, those elements are left out."""
    elements = {
        iana.SRC_IPV6 if ":" in src else iana.SRC_IPV4: src,
        iana.DST_IPV6 if ":" in dst else iana.DST_IPV4: dst,
        iana.SRC_PORT: sport,
        iana.DST_PORT: dport,
        iana.PROTOCOL: proto,
        iana.TCP_FLAGS: flags,
        iana.PACKETS: packets,
        iana.OCTETS: packets and 100 * packets,
        iana.START_MILLISECONDS: round((NOW + start) * 1000),
        iana.START_MILLISECONDS + 1: round((NOW + end) * 1000),
    }
    return {element: value for element, value in elements.items() if value is not None}


def reply(**given):
    return record(**{"src": SERVER, "dst": CLIENT, "sport": 443, "dport": 50000, "packets": 7} | given)


def a_set(set_id, body):
    return struct.pack("!HH", set_id, len(body) + 4) + body


def ipfix(*sets, domain=1):
    return struct.pack("!HHIII", 10, 16 + sum(map(len, sets)), NOW, 0, domain) + b"".join(sets)


def _encoded(value):
    """A number, an address as a string, or bytes of variable length."""
    if isinstance(value, int):
        return value.to_bytes(8, "big")
    if isinstance(value, str):
        return addresses.pack(value).removeprefix(addresses.V4_PREFIX)
    return (bytes([len(value)]) if len(value) < 255 else struct.pack("!BH", 255, len(value))) + value


def template(elements, template_id=256, set_id=2):
    """An element of an enterprise is the pair of their numbers."""
    body = struct.pack("!HH", template_id, len(elements))
    for element, value in elements.items():
        size = 65535 if isinstance(value, bytes) else len(_encoded(value))
        if isinstance(element, int):
            body += struct.pack("!HH", element, size)
        else:
            body += struct.pack("!HHI", 0x8000 | element[1], size, element[0])
    return a_set(set_id, body)


def data(*records, template_id=256):
    return a_set(template_id, b"".join(_encoded(value) for elements in records for value in elements.values()))


def datagram(*records):
    """The records, each after its template."""
    template_ids = {}
    sets = []
    for elements in records:
        if tuple(elements) not in template_ids:
            template_ids[tuple(elements)] = 256 + len(template_ids)
            sets.append(template(elements, template_ids[tuple(elements)]))
        sets.append(data(elements, template_id=template_ids[tuple(elements)]))
    return ipfix(*sets)


def collected(*rounds, exporter=None, problems=None):
    """The flows from rounds of datagrams. After each round, nothing waits for a reply any longer."""
    problems = problems or Problems()
    exporter = exporter or Exporter("the exporter", problems)
    assembly = Assembly("the exporter", problems)
    parts = [Flows.empty()]
    for datagrams in rounds:
        if records := exporter.decode(datagrams):
            parts += [assembly.add(records), assembly.release(0)]
    return Flows.join(parts)


def flows_of(*records, **options):
    return collected([datagram(*records)], **options)


def summary(flows):
    """Each flow's source, its packets in each direction, and whether it is continued."""
    columns = (flows.src_packets.tolist(), flows.dst_packets.tolist(), flows.continued.tolist())
    return list(zip(addresses.texts(flows.src), *columns, strict=True))
