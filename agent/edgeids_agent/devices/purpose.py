"""Tells a general-purpose device, such as a laptop or a phone, by the variety of the places that answer it."""

import zlib

from edgeids_agent.devices.conversations import Conversation
from edgeids_agent.devices.device import Device, DeviceTable
from edgeids_streams.records import addresses
from edgeids_streams.records.ports import NTP_PORT, WEB_PORTS

VARIETY_BITS = 512
# Counts of outside domains or, with no names, of IPv4 /8 and IPv6 /24 networks.
GENERAL_PURPOSE_VARIETY = 16
DESKTOP_VARIETY = 10  # The same, for a device that announces itself as a desktop does.
BROAD_VARIETY = 6  # A device that has this many while it learns may be an idle computer.
DESKTOP_PORTS = (137, 138, 5355)  # NetBIOS and LLMNR.


def is_general_purpose(table: DeviceTable, device: Device, conversation: Conversation, domain: str) -> bool:
    """Counts a conversation that is new to the device, and says whether the device has now shown itself to be one."""
    row = device.row
    is_learning = conversation.start < table.settles_at[row]
    if is_learning and conversation.to_group and conversation.port in DESKTOP_PORTS:
        table.is_desktop[row] = table.may_be_computer[row] = True
    if conversation.inbound or conversation.other_is_local or not conversation.answered:
        return False
    # Once settled, only browsing counts, so that a camera does not lose its profile by scanning the web.
    is_browsing = conversation.port in WEB_PORTS and (domain or table.may_be_computer[row])
    if conversation.port == NTP_PORT or not (is_learning or is_browsing):
        return False
    is_ipv4 = conversation.other.startswith(addresses.V4_PREFIX)
    network = conversation.other[12:13] if is_ipv4 else conversation.other[:3]
    device.variety |= 1 << zlib.crc32(domain.encode() or network) % VARIETY_BITS
    variety = device.variety.bit_count()
    if is_learning and variety >= BROAD_VARIETY:
        table.may_be_computer[row] = True
    return variety >= (DESKTOP_VARIETY if table.is_desktop[row] else GENERAL_PURPOSE_VARIETY)
