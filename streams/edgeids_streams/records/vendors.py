"""Who made a network interface, by the IEEE's register of MAC prefixes."""

from functools import lru_cache

PREFIX_LENGTH = len("00:00:00")


def vendor_of(mac: str) -> str:
    """An empty string if the MAC is missing, random or not registered."""
    return _owner_of(mac[:PREFIX_LENGTH])


@lru_cache(maxsize=4096)
def _owner_of(prefix: str) -> str:
    import netaddr  # Its index takes a tenth of a second and several megabytes.

    try:
        return str(netaddr.OUI(prefix.replace(":", "-")).registration().org)
    except (netaddr.NotRegisteredError, ValueError):
        return ""
