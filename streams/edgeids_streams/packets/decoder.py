"""Takes frames through the link, IP and tunnel layers to the packets and ARP messages in them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer, Columns, Frames
from edgeids_streams.packets.headers import Packets, decode_headers
from edgeids_streams.packets.links import ARP, LINUX_SLL, LINUX_SLL2, NFLOG, decode_links
from edgeids_streams.packets.tunnels import Tunnels, find_tunnels

MAX_TUNNEL_DEPTH = 3
ARP_SIZE = 28


@dataclass
class ArpFrames(Columns):
    frame: np.ndarray
    time: np.ndarray
    offset: np.ndarray


def decode(buffer: Buffer, frames: Frames, skipped: Counter[str], depth: int = 0) -> tuple[Packets, ArpFrames]:
    """Counts in `skipped`, by cause, the frames that are not understood."""
    links = decode_links(buffer, frames, skipped)
    for link_type in (LINUX_SLL, LINUX_SLL2, NFLOG):  # These do not belong to one interface.
        frames.may_repeat |= frames.link_type == link_type
    rows = np.flatnonzero((links.ethertype == ARP) & (links.offset + ARP_SIZE <= frames.end))
    arp = ArpFrames(frame=rows, time=frames.time[rows], offset=links.offset[rows])
    packets = decode_headers(buffer, frames, links, skipped)
    tunnels = find_tunnels(buffer, packets) if depth < MAX_TUNNEL_DEPTH else None
    if not tunnels:
        return packets, arp

    # A packet that holds nothing readable is no tunnel after all, and counts as itself.
    inner_packets, inner_arp = decode(buffer, _inner_frames(frames, packets, tunnels), Counter(), depth + 1)
    opened = tunnels[np.concatenate([inner_packets.frame, inner_arp.frame])]
    counts_itself = np.ones(len(packets), bool)
    counts_itself[opened.row[opened.is_transport]] = False
    outer_frame = packets.frame[tunnels.row]
    inner_packets.frame = outer_frame[inner_packets.frame]
    inner_arp.frame = outer_frame[inner_arp.frame]
    packets = Packets.join([packets[counts_itself], inner_packets])
    arp = ArpFrames.join([arp, inner_arp])
    return packets[packets.frame.argsort(kind="stable")], arp[arp.frame.argsort(kind="stable")]


def _inner_frames(frames: Frames, packets: Packets, tunnels: Tunnels) -> Frames:
    return Frames(
        time=packets.time[tunnels.row],
        start=tunnels.start,
        end=packets.end[tunnels.row],
        missing=frames.missing[packets.frame[tunnels.row]],
        link_type=tunnels.link_type,
        may_repeat=np.ones(len(tunnels), bool),  # A mirror may copy a packet both as it enters and as it leaves.
    )
