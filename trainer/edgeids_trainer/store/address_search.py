"""A row's addresses as one text, in which SQLite's GLOB finds an address or a whole network."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from edgeids_streams.protocol.alert import Alert
from edgeids_streams.records import addresses

MAX_ADDRESSES = 32
MAX_NAME = 128
_DIGIT_BITS = 4


def index_text(texts: Iterable[str], earlier: str = "") -> str:
    """Each address is a word: its IP version, then its hex digits. Whatever is no address is left out."""
    words = earlier.split()
    for text in texts:
        with suppress(ValueError):
            packed = addresses.pack(text)
            is_ipv4 = packed.startswith(addresses.V4_PREFIX)
            words.append("4" + packed[-4:].hex() if is_ipv4 else "6" + packed.hex())
    return "".join(f" {word}" for word in list(dict.fromkeys(words))[:MAX_ADDRESSES])


def pattern(text: str) -> str | None:
    """The GLOB pattern for an address or a network, or None if the text is neither."""
    with suppress(ValueError):
        text = addresses.canonical(text.strip("[]"))
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None
    digits = network.network_address.packed.hex()
    whole_digits, spare_bits = divmod(network.prefixlen, _DIGIT_BITS)
    prefix = f" {network.version}{digits[:whole_digits]}"
    if spare_bits:
        lowest = int(digits[whole_digits], 16)
        choices = "".join(f"{lowest + step:x}" for step in range(1 << (_DIGIT_BITS - spare_bits)))
        prefix += f"[{choices}]"
    return f"*{prefix}*"


def alert_columns(alert: Alert, earlier_addresses: str = "") -> dict[str, Any]:
    """What an incident is found by. Addresses add up over its alerts, since each gives only a few example flows."""
    ends = [alert.src_ip, alert.dest_ip, *(end for flow in alert.examples for end in (flow.src, flow.dst))]
    return {
        "started": min(alert.time, alert.time if alert.first_seen is None else alert.first_seen),
        "addresses": index_text(ends, earlier_addresses),
        "mac": alert.mac[:MAX_NAME],
        "device": (alert.device or alert.hostname)[:MAX_NAME],
        "domain": alert.domain[-MAX_NAME:],
    }
