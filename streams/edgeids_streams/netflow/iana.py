"""The numbers of the information elements that are read: IANA's, and a few vendors'."""

PADDING = 0  # Also stands for every element that is passed over.
OCTETS = 1
PACKETS = 2
PROTOCOL = 4
TCP_FLAGS = 6
SRC_PORT = 7
SRC_IPV4 = 8
DST_PORT = 11
DST_IPV4 = 12
END_UPTIME = 21
START_UPTIME = 22
OUT_OCTETS = 23
OUT_PACKETS = 24
SRC_IPV6 = 27
DST_IPV6 = 28
ICMP_TYPE_AND_CODE = (32, 139)  # For IPv4, and for IPv6.
SAMPLING_INTERVAL = 34
SAMPLER_ID = 48
SAMPLER_RANDOM_INTERVAL = 50
SRC_MAC = 56
TOTAL_OCTETS = 85
TOTAL_PACKETS = 86
# The element after each of these four holds the end.
START_SECONDS = 150
START_MILLISECONDS = 152
START_NTP = (154, 156)
START_DELTA_MICROSECONDS = 158
BOOT_MILLISECONDS = 160
DURATION_MILLISECONDS = 161
ICMP_TYPE = (176, 178)
ICMP_CODE = (177, 179)
UDP_AND_TCP_SRC_PORT = (180, 182)
UDP_AND_TCP_DST_PORT = (181, 183)
POST_NAT_SRC_IPV4 = 225
POST_NAT_DST_IPV4 = 226
POST_NAT_DST_PORT = 228
INITIATOR_OCTETS = 231  # These two count payload, without headers.
RESPONDER_OCTETS = 232
FIREWALL_EVENT = (233, 40005)  # IANA's, and that of an older Cisco ASA.
POST_NAT_SRC_IPV6 = 281
POST_NAT_DST_IPV6 = 282
INITIATOR_PACKETS = 298
RESPONDER_PACKETS = 299
SELECTOR_ID = 302
SAMPLING_PACKET_INTERVAL = 305
SAMPLING_PACKET_SPACE = 306
SAMPLING_SIZE = 309
SAMPLING_POPULATION = 310
PACKET_SECTIONS = (104, 313, 315)
OBSERVATION_MILLISECONDS = 323

# The values of a firewall event.
FLOW_CREATED = 1
FLOW_DELETED = 2
FLOW_DENIED = 3

REVERSE = 1 << 16  # Added to an element, for its twin in the other direction (RFC 5103).
_REVERSE_ENTERPRISE = 29305
_CESNET = 8057  # ipfixprobe
_FLOWMON = 39499
_NTOP = 35632
_NTOP_IN_VERSION_9 = 57472  # Version 9 has no enterprises, so nProbe adds this to its elements.


def of_enterprise(enterprise: int, element: int) -> int:
    """The one number under which an enterprise's element is known here."""
    if enterprise == _REVERSE_ENTERPRISE:
        return REVERSE + element
    if enterprise == _NTOP:
        return _NTOP_IN_VERSION_9 + element
    return enterprise << 16 | element if enterprise in (_CESNET, _FLOWMON) else PADDING


DNS_NAME = (of_enterprise(_NTOP, 205), of_enterprise(_CESNET, 2))
DNS_TYPE = (of_enterprise(_NTOP, 207), of_enterprise(_CESNET, 3))
DNS_RESPONSE_CODE = (of_enterprise(_NTOP, 208), of_enterprise(_CESNET, 1))
DNS_ANSWERS = (of_enterprise(_NTOP, 398), of_enterprise(_CESNET, 7))
# TLS server names, and then HTTP hosts.
SERVER_NAME = (
    of_enterprise(_NTOP, 188),
    of_enterprise(_CESNET, 808),
    460,
    of_enterprise(_NTOP, 187),
    of_enterprise(_FLOWMON, 1),
)
TEXTS = frozenset({*DNS_NAME, *DNS_ANSWERS, *SERVER_NAME})
