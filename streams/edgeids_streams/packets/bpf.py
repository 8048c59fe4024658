"""The socket filter with which the kernel picks out the packets that carry names, and cuts the others short.

It is classic BPF, and sees each packet from its network header on.
"""

import struct
from typing import NamedTuple

from edgeids_streams.packets.links import ARP, IPV4, IPV6
from edgeids_streams.packets.names.payloads import MAX_MESSAGE_BYTES
from edgeids_streams.packets.names.reader import DHCP_CLIENT_PORT, DHCP_SERVER_PORT
from edgeids_streams.packets.names.server_names import CLIENT_HELLO, HTTP_METHODS, TLS_HANDSHAKE
from edgeids_streams.records.flows import ICMPV6, TCP, UDP
from edgeids_streams.records.ports import DNS_PORT

# Operations. A is the accumulator, X the index register, and K the instruction's operand.
_LOAD_CONSTANT_TO_X = 0x01
_LOAD_WORD = 0x20
_LOAD_BYTE = 0x30
_LOAD_HALF = 0x28
_LOAD_WORD_AFTER_X = 0x40
_LOAD_HALF_AFTER_X = 0x48
_LOAD_BYTE_AFTER_X = 0x50
_LOAD_LENGTH = 0x80
_LOAD_IPV4_HEADER_SIZE_TO_X = 0xB1
_ADD_X = 0x0C
_SUBTRACT_X = 0x1C
_AND = 0x54
_SHIFT_RIGHT = 0x74
_COPY_A_TO_X = 0x07
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_IF_ANY_BIT = 0x45
_RETURN = 0x06

_ETHERTYPE = 2**32 - 0x1000  # The kernel answers a load from here with the packet's protocol.
_IPV6_HEADER_SIZE = 40
_NEIGHBOUR_ADVERTISEMENT = 136
_NEIGHBOUR_SOLICITATION = 135
_NAME_BYTES = MAX_MESSAGE_BYTES + 128


class _Instruction(NamedTuple):
    """A jump names the labels to go to; with none, it goes on to the next instruction."""

    operation: int
    operand: int = 0
    then: str = ""
    otherwise: str = ""


def name_filter(tcp_bytes: int, other_bytes: int) -> bytes:
    """Keeps packets with names whole, and that many bytes of other TCP packets and of the rest. Zero drops them."""
    op = _Instruction
    return _assemble(
        op(_LOAD_WORD, _ETHERTYPE),
        op(_IF_EQUAL, ARP, then="name"),
        op(_IF_EQUAL, IPV6, then="ipv6"),
        op(_IF_EQUAL, IPV4, otherwise="other"),
        op(_LOAD_HALF, 6),
        op(_IF_ANY_BIT, 0x1FFF, then="other"),  # A later fragment.
        op(_LOAD_IPV4_HEADER_SIZE_TO_X, 0),
        op(_LOAD_BYTE, 9),
        op(_IF_AT_LEAST, 0, then="transport"),  # Always.
        "ipv6",
        op(_LOAD_CONSTANT_TO_X, _IPV6_HEADER_SIZE),
        op(_LOAD_BYTE, 6),
        op(_IF_EQUAL, ICMPV6, otherwise="transport"),
        op(_LOAD_BYTE_AFTER_X, 0),  # Neighbour discovery shows which MAC has an IPv6 address.
        op(_IF_EQUAL, _NEIGHBOUR_SOLICITATION, then="name"),
        op(_IF_EQUAL, _NEIGHBOUR_ADVERTISEMENT, then="name", otherwise="other"),
        "transport",
        op(_IF_EQUAL, TCP, then="tcp"),
        op(_IF_EQUAL, UDP, otherwise="other"),
        op(_LOAD_HALF_AFTER_X, 0),
        op(_IF_EQUAL, DNS_PORT, then="name"),
        op(_LOAD_HALF_AFTER_X, 2),
        op(_IF_EQUAL, DNS_PORT, then="name"),
        op(_IF_EQUAL, DHCP_SERVER_PORT, then="name"),
        op(_IF_EQUAL, DHCP_CLIENT_PORT, then="name", otherwise="other"),
        "tcp",
        *_require_bytes(20),
        op(_LOAD_HALF_AFTER_X, 0),
        op(_IF_EQUAL, DNS_PORT, then="name"),
        op(_LOAD_HALF_AFTER_X, 2),
        op(_IF_EQUAL, DNS_PORT, then="name"),
        op(_LOAD_BYTE_AFTER_X, 12),  # Moves X past the TCP header.
        op(_AND, 0xF0),
        op(_SHIFT_RIGHT, 2),
        op(_ADD_X),
        op(_COPY_A_TO_X),
        *_require_bytes(6),
        op(_LOAD_WORD_AFTER_X, 0),
        *(op(_IF_EQUAL, int.from_bytes(method), then="name") for method in HTTP_METHODS),
        op(_SHIFT_RIGHT, 16),
        op(_IF_EQUAL, int.from_bytes(TLS_HANDSHAKE), otherwise="plain tcp"),
        op(_LOAD_BYTE_AFTER_X, 5),
        op(_IF_EQUAL, CLIENT_HELLO, then="name"),
        "plain tcp",
        op(_RETURN, tcp_bytes),
        "other",
        op(_RETURN, other_bytes),
        "name",
        op(_RETURN, _NAME_BYTES),
    )


def _require_bytes(count: int) -> list[_Instruction]:
    """A load past the end would drop the packet, so a TCP packet without that many bytes after X is let out first."""
    return [
        _Instruction(_LOAD_LENGTH),
        _Instruction(_SUBTRACT_X),
        _Instruction(_IF_ANY_BIT, 1 << 31, then="plain tcp"),
        _Instruction(_IF_AT_LEAST, count, otherwise="plain tcp"),
    ]


def _assemble(*lines: _Instruction | str) -> bytes:
    instructions: list[_Instruction] = []
    labels = {}
    for line in lines:
        if isinstance(line, str):
            labels[line] = len(instructions)
        else:
            instructions.append(line)
    program = b""
    for following, instruction in enumerate(instructions, start=1):
        jumps = [labels[label] - following if label else 0 for label in (instruction.then, instruction.otherwise)]
        program += struct.pack("HBBI", instruction.operation, *jumps, instruction.operand)
    return program
