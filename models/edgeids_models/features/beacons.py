"""The beacon model's inputs: the rhythm and sizes of a client's connections to one service, and who that is."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edgeids_models.features import name_text
from edgeids_models.features.matrix import Features
from edgeids_streams.records.domains import split_name
from edgeids_streams.records.number_set import NumberSet

WINDOW = 16  # How many of a conversation's latest connections are measured.
CHECKPOINTS = (6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # A conversation is scored at these counts.
MIN_HELD_SECONDS = 15  # One connection that lasts this long is scored by itself.
MAX_CLIENTS = 8

PORT_GROUPS = {
    "port_http": (80,),
    "port_https": (443,),
    "port_other_web": (81, 88, 4443, 7443, 8000, 8008, 8080, 8081, 8088, 8443, 8880, 8888, 9443),
    "port_service": (
        *(21, 22, 25, 37, 43, 53, 102, 110, 111, 135, 139, 143, 179, 389, 445, 465, 502, 514, 515, 554, 587),
        *(601, 631, 636, 853, 873, 993, 995, 1194, 1433, 1521, 1883, 1884, 1935, 2049, 2404, 3128, 3306, 3389),
        *(3478, 4070, 4840, 5044, 5060, 5061, 5222, 5223, 5228, 5432, 5671, 5672, 5683, 5684, 5900, 5938, 6379),
        *(6514, 7547, 8086, 8123, 8883, 8884, 8885, 8886, 9092, 9100, 9200, 10050, 10051, 20000, 27017, 44818),
    ),
    "port_chat_or_telnet": (23, 2323, *range(6660, 6670), 6697),
    # What remote-access trojans and attack frameworks listen on unless they are told otherwise.
    "port_attack_tool": (666, 1177, 1337, 1604, 4433, 4444, 4445, 4782, 5552, 6606, 7707, 8808, 31337, 50050, 54984),
    "port_mining": (3333, 3334, 3335, 3357, 5555, 7777, 10128, 13333, 14433, 14444, 20128, 45560, 45700),
    "port_reserved": (),  # Any other below 1024.
}
_GROUP_OF_PORT = np.full(65536, len(PORT_GROUPS), np.uint8)
_GROUP_OF_PORT[:1024] = list(PORT_GROUPS).index("port_reserved")
for _number, _ports in enumerate(PORT_GROUPS.values()):
    _GROUP_OF_PORT[list(_ports)] = _number

_MAX_RATIO = 1000
_MAX_AGE = 3600  # Only a young conversation says anything by its age.
_MAX_LEAD_PERIODS = 10
_MINING_WORDS = re.compile(r"pool|xmr|monero|stratum|miner|mining|hash")


class Connections(NamedTuple):
    """A row for each conversation, with a column for each of its latest connections and NaN where it has fewer."""

    start: np.ndarray
    duration: np.ndarray
    sent: np.ndarray  # Bytes of payload.
    received: np.ndarray


class NameFeatures(NamedTuple):
    named: bool = False
    popular_domain: bool = False
    dynamic_dns: bool = False
    bare_domain: bool = False
    www_host: bool = False
    uncommon_suffix: bool = False
    mining_word: bool = False
    name_surprise: float = 0.0


@dataclass
class Context:
    """One value for each conversation."""

    connections: np.ndarray
    age: np.ndarray  # Seconds since its first connection.
    port: np.ndarray
    outside: np.ndarray
    same_range: np.ndarray  # The server is local, and in the same private range as the client.
    clients: np.ndarray  # How many of the site's devices use the destination.
    sees_lookups: np.ndarray  # The client's DNS questions are visible, so the lack of one means something.
    sees_server_names: np.ndarray  # The same for TLS server names and HTTP hosts.
    beside_named: np.ndarray  # The server has no name, but the client has one for an address in its network.
    lead_seconds: np.ndarray  # For how long names had been visible when the conversation began.
    held_packets: np.ndarray  # Of the latest connection, where that is scored by itself. Otherwise 0.
    names: list[str | None]


NAMES = (
    *("connections", "age", "period", "steady_share", "near_share", "loose_share", "burst_share", "gap_spread"),
    *("longest_gap_ratio", "duration", "open_share"),
    *("sent", "sent_same_share", "sent_peak_ratio", "received", "received_same_share", "received_peak_ratio"),
    *("held_seconds", "held_packet_gap", "held_packet_payload", "held_sent_share"),
    *PORT_GROUPS,
    *("outside", "same_range", "clients", "sees_lookups", "sees_server_names", "beside_named", "lead_periods"),
    *NameFeatures._fields,
)


def ports_in(*groups: str) -> NumberSet:
    return NumberSet(port for group in groups for port in PORT_GROUPS[group])


def describe(latest: Connections, context: Context) -> Features:
    """The newest connection is in the last column."""
    held = context.held_packets > 0
    rhythm = _rhythm(latest) | _sizes("sent", latest.sent) | _sizes("received", latest.received)
    rhythm["connections"] = np.minimum(context.connections, CHECKPOINTS[-1])
    rhythm["age"] = context.age.clip(0, _MAX_AGE)
    columns = {name: np.where(held, 0, values) for name, values in rhythm.items()}
    columns |= {name: np.where(held, values, 0) for name, values in _held(latest, context.held_packets).items()}

    group = _GROUP_OF_PORT[context.port]
    columns |= {name: group == number for number, name in enumerate(PORT_GROUPS)}
    lead_periods = context.lead_seconds / np.maximum(columns["period"], 1)
    columns["lead_periods"] = lead_periods.clip(0, _MAX_LEAD_PERIODS)
    columns["clients"] = context.clients.clip(1, MAX_CLIENTS)
    for name in ("outside", "same_range", "sees_lookups", "sees_server_names", "beside_named"):
        columns[name] = getattr(context, name)
    about_names = np.array(list(map(_name_features, context.names)), np.float32)
    columns |= dict(zip(NameFeatures._fields, about_names.T, strict=True))
    return Features(NAMES, np.nan_to_num(np.array([columns[name] for name in NAMES], np.float32)))


def _quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    """Of each sorted row's numbers, which come before its NaNs."""
    last = np.maximum(np.isfinite(ordered).sum(axis=1) - 1, 0)
    return ordered[np.arange(len(ordered)), np.rint(last * share).astype(np.intp)]


def _share(matches: np.ndarray, values: np.ndarray) -> np.ndarray:
    return matches.sum(axis=1) / np.maximum(np.isfinite(values).sum(axis=1), 1)


def _rhythm(latest: Connections) -> dict[str, np.ndarray]:
    gaps = np.sort(np.diff(np.sort(latest.start, axis=1), axis=1), axis=1)
    # Above the median, so that a check-in of two connections has the period of its check-ins.
    period = np.maximum(_quantile(gaps, 0.65), 0.001)
    ratios = gaps / period[:, None]
    duration = _quantile(np.sort(latest.duration, axis=1), 0.5)
    return {
        "period": period,
        "steady_share": _share(np.abs(ratios - 1) <= 0.03, gaps),
        "near_share": _share(np.abs(ratios - 1) <= 0.2, gaps),
        "loose_share": _share(np.abs(ratios - 1) <= 0.6, gaps),
        "burst_share": _share(ratios < 0.1, gaps),
        "gap_spread": np.minimum((_quantile(gaps, 0.8) - _quantile(gaps, 0.3)) / period, 10),
        "longest_gap_ratio": np.minimum(_quantile(gaps, 1) / period, _MAX_RATIO),
        "duration": duration,
        "open_share": np.minimum(duration / period, 2),
    }


def _sizes(side: str, payloads: np.ndarray) -> dict[str, np.ndarray]:
    ordered = np.sort(payloads, axis=1)
    usual = _quantile(ordered, 0.5)
    tolerance = 24 + 0.05 * usual  # An extra acknowledgement, or padding.
    return {
        side: usual,
        f"{side}_same_share": _share(np.abs(ordered - usual[:, None]) <= tolerance[:, None], ordered),
        f"{side}_peak_ratio": np.minimum((_quantile(ordered, 1) + 100) / (usual + 100), _MAX_RATIO),
    }


def _held(latest: Connections, packets: np.ndarray) -> dict[str, np.ndarray]:
    packets = np.maximum(packets, 1)
    seconds = latest.duration[:, -1]
    payload = latest.sent[:, -1] + latest.received[:, -1]
    return {
        "held_seconds": seconds,
        "held_packet_gap": seconds / packets,
        "held_packet_payload": np.minimum(payload / packets, 1500),
        "held_sent_share": (latest.sent[:, -1] + 1) / (payload + 2),
    }


@lru_cache(maxsize=1024)
def _name_features(name: str | None) -> NameFeatures:
    if name is None:
        return NameFeatures()
    parts = split_name(name)
    # The service's own hosts, which update a name or tell an address, are not a customer's name.
    is_customer = parts.subdomain.partition(".")[0] not in ("www", "api", "checkip", "members", "dynupdate", "update")
    return NameFeatures(
        named=True,
        popular_domain=name_text.is_popular(parts.domain),
        dynamic_dns=is_customer and name_text.is_dynamic_dns(parts.domain),
        bare_domain=not parts.subdomain and not parts.is_private,
        www_host=parts.subdomain == "www",
        uncommon_suffix=not name_text.has_common_suffix(parts.domain),
        mining_word=_MINING_WORDS.search(name) is not None,
        name_surprise=name_text.surprise(parts.domain.partition(".")[0]),
    )
