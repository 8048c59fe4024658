"""Short ways to make packets and capture files, and to read them back."""

import contextlib
import socket
import ssl
import struct

import dns.message
import dns.rrset

from edgeids_streams.packets.captures import read_capture
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import Problems

START = 1_700_000_000.0
CLIENT, SERVER, RESOLVER = "192.168.1.10", "203.0.113.5", "192.168.1.1"
CLIENT_MAC, ROUTER_MAC = "02:00:00:00:00:10", "02:00:00:00:00:01"
TCP_FLAGS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16}


def ip(src, dst, proto, payload, ip_id=0, fragment=0, ttl=64):
    if ":" in src:
        ends = addresses.pack(src) + addresses.pack(dst)
        return struct.pack("!IHBB", 6 << 28, len(payload), proto, ttl) + ends + payload
    header = struct.pack("!BxHHHBBxx", 0x45, 20 + len(payload), ip_id, fragment, ttl, proto)
    return header + socket.inet_aton(src) + socket.inet_aton(dst) + payload


def tcp(src, sport, dst, dport, flags, payload=b"", sequence=1, **options):
    bits = sum(TCP_FLAGS[flag] for flag in flags)
    header = struct.pack("!HHIIBBH4x", sport, dport, sequence, 0, 5 << 4, bits, 8192)
    return ip(src, dst, 6, header + payload, **options)


def udp_datagram(sport, dport, payload):
    return struct.pack("!HHHxx", sport, dport, 8 + len(payload)) + payload


def udp(src, sport, dst, dport, payload=b"data", **options):
    return ip(src, dst, 17, udp_datagram(sport, dport, payload), **options)


def ethertype(packet):
    return struct.pack("!H", 0x86DD if packet[0] >> 4 == 6 else 0x0800)


def mac_bytes(mac):
    return bytes.fromhex(mac.replace(":", ""))


def ethernet(packet, tags=b"", mac=CLIENT_MAC):
    return mac_bytes(ROUTER_MAC) + mac_bytes(mac) + tags + ethertype(packet) + packet


def raw_ethernet(type_number, payload):
    return mac_bytes(ROUTER_MAC) + mac_bytes(CLIENT_MAC) + struct.pack("!H", type_number) + payload


def arp(operation, sender, target):
    body = struct.pack("!HHBBH", 1, 0x0800, 6, 4, operation) + mac_bytes(CLIENT_MAC) + socket.inet_aton(sender)
    return raw_ethernet(0x0806, body + bytes(6) + socket.inet_aton(target))


def sll(packet, outgoing=False):
    return struct.pack("!HHH8s", 4 * outgoing, 1, 6, mac_bytes(CLIENT_MAC)) + ethertype(packet) + packet


def sll2(packet, outgoing=False):
    return ethertype(packet) + struct.pack("!xxIHBB8s", 2, 1, 4 * outgoing, 6, mac_bytes(CLIENT_MAC)) + packet


def connection(client=CLIENT, sport=40000, server=SERVER, dport=443):
    """Five packets and 10 bytes from the client; three packets and 100 bytes from the server."""

    def forth(flags, payload=b"", sequence=2):
        return tcp(client, sport, server, dport, flags, payload, sequence)

    def back(flags, payload=b"", sequence=2):
        return tcp(server, dport, client, sport, flags, payload, sequence)

    opening = [forth("S", sequence=1), back("SA", sequence=1), forth("A")]
    closing = [forth("FA", sequence=12), back("FA", sequence=102), forth("A", sequence=13)]
    return [*opening, forth("PA", bytes(10)), back("PA", bytes(100)), *closing]


def timed(frames, gap=0.001, start=0.0):
    return [(start + gap * index, frame) for index, frame in enumerate(frames)]


def pcap(timed_frames, link_type=1, order="<", nanoseconds=False, snapshot=65535):
    """`timed_frames` are pairs of the seconds since START and a frame."""
    magic, ticks_per_second = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    parts = [struct.pack(f"{order}IHH8xII", magic, 2, 4, snapshot, link_type)]
    for time, frame in timed_frames:
        seconds, fraction = divmod(round(time * ticks_per_second), ticks_per_second)
        captured = frame[:snapshot]
        parts += [struct.pack(f"{order}IIII", int(START) + seconds, fraction, len(captured), len(frame)), captured]
    return b"".join(parts)


def pcapng_block(block_type, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", block_type) + size + body + size


def pcapng(timed_frames, link_types=(1,), order="<", decimals=6):
    """The frames take turns among the interfaces."""
    parts = [pcapng_block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)]
    for link_type in link_types:
        parts.append(pcapng_block(1, struct.pack(f"{order}HxxIHHB3x4x", link_type, 0, 9, 1, decimals), order))
    for index, (time, frame) in enumerate(timed_frames):
        ticks = int(START) * 10**decimals + round(time * 10**decimals)
        header = struct.pack(f"{order}5I", index % len(link_types), *divmod(ticks, 2**32), len(frame), len(frame))
        parts.append(pcapng_block(6, header + frame, order))
    return b"".join(parts)


def ethernet_pcap(timed_packets, **options):
    return pcap([(time, ethernet(packet)) for time, packet in timed_packets], **options)


def batches_of(capture, block_size=1 << 20, problems=None):
    blocks = iter([capture[start : start + block_size] for start in range(0, len(capture), block_size)])
    return list(read_capture(next(blocks), blocks, "test.pcap", problems or Problems()))


def flows_of(capture, **options):
    return Flows.join([Flows.empty(), *(batch for batch in batches_of(capture, **options) if isinstance(batch, Flows))])


def names_of(capture, **options):
    return Names.join([Names(), *(batch for batch in batches_of(capture, **options) if isinstance(batch, Names))])


def summary(flows):
    """For each flow: its ends, then the packets and bytes of each."""
    ends = addresses.texts(flows.src), flows.sport.tolist(), addresses.texts(flows.dst), flows.dport.tolist()
    counts = flows.src_packets, flows.dst_packets, flows.src_bytes, flows.dst_bytes
    return list(zip(*ends, *(count.astype(int).tolist() for count in counts), strict=True))


def answer(query, *found):
    """The response to a DNS query, in which a CNAME leads to those addresses."""
    response = dns.message.make_response(query)
    response.answer.append(dns.rrset.from_text(query.question[0].name, 60, "IN", "CNAME", "edge.cdn.example."))
    for address in found:
        response.answer.append(
            dns.rrset.from_text("edge.cdn.example.", 60, "IN", "AAAA" if ":" in address else "A", address)
        )
    return response.to_wire()


def client_hello(name):
    """As OpenSSL writes it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


def dhcp(message_type, given="0.0.0.0", options=None):
    header = b"\1\1\6" + bytes(13) + socket.inet_aton(given) + bytes(8) + mac_bytes(CLIENT_MAC)
    options = {53: bytes([message_type])} | (options or {})
    encoded = b"".join(bytes([code, len(value)]) + value for code, value in options.items())
    return header.ljust(236, b"\0") + b"\x63\x82\x53\x63" + encoded + b"\xff"
