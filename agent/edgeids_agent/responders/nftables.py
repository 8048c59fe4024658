"""Enforces blocks as timed sets in a table of our own. The kernel expires them, even if we are gone."""

import subprocess
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from edgeids_agent.locks.link import Drop, Lock
from edgeids_agent.responders import lock_nftables
from edgeids_agent.responders.blocks import Block, Match, rule_ends
from edgeids_agent.responders.enforcer import Inspection, newly_dropped
from edgeids_agent.responders.gateways import Gateway
from edgeids_agent.responders.policy import ESSENTIAL_PORTS
from edgeids_streams.records import addresses
from edgeids_streams.runtime.errors import UserError

TABLE = "inet edgeids"
CHAINS = ("input", "forward")
PRIORITY = -10  # After destination NAT, so that rules see the inside addresses that alerts name.
NFT_TIMEOUT_SECONDS = 20

# For each field of a Match and each IP version: the expression that reads it from a packet, and its type.
_FIELDS = {
    "src": {"v4": ("ip saddr", "ipv4_addr"), "v6": ("ip6 saddr", "ipv6_addr")},
    "dst": {"v4": ("ip daddr", "ipv4_addr"), "v6": ("ip6 daddr", "ipv6_addr")},
    "proto": dict.fromkeys(("v4", "v6"), ("meta l4proto", "inet_proto")),
    "port": dict.fromkeys(("v4", "v6"), ("th dport", "inet_service")),
}


class Nftables:
    kind = "nftables"
    shields_own_services = True

    def __init__(self) -> None:
        self._counters: dict[Match, int] = {}
        self._noted_drops: set[Drop] = set()

    def apply(self, blocks: list[Block], gateways: Mapping[str, Gateway]) -> None:
        _nft("--file", "-", script=script(blocks, time.time()))
        self._counters = {}

    def inspect(self, blocks: list[Block], gateways: Mapping[str, Gateway]) -> Inspection:
        counters = rules_in_force(_listing(TABLE))
        dropped = newly_dropped(counters, self._counters)
        self._counters = counters
        missing = [block for block in blocks if not block.rules <= counters.keys()]
        return Inspection(dict.fromkeys(missing, "the firewall has no such rule"), dropped)

    def apply_locks(self, locks: list[Lock], gateways: Mapping[str, Gateway], seconds: float) -> None:
        _nft("--file", "-", script=lock_nftables.script(locks, seconds))
        self._noted_drops = set()

    def inspect_locks(self, locks: list[Lock], gateways: Mapping[str, Gateway]) -> tuple[dict[str, str], list[Drop]]:
        listing = _listing(lock_nftables.TABLE)
        locked = lock_nftables.locked_addresses(listing)
        drops = [drop for drop in lock_nftables.drops(listing) if drop not in self._noted_drops]
        self._noted_drops.update(drops)
        faults = {lock.key: "" if locked >= set(lock.addresses) else "the firewall has no such rule" for lock in locks}
        return faults, drops


def script(blocks: list[Block], now: float) -> str:
    """Replaces the whole table in one transaction. It has a set for each combination of fields."""
    sets: dict[str, list[str]] = {}
    for match, until in rule_ends(blocks).items():
        fields = {name: value for name, value in msgspec.structs.asdict(match).items() if value is not None}
        set_name = "_".join(["v6" if match.is_ipv6 else "v4", *fields])
        seconds, milliseconds = divmod(max(int(1000 * (until - now)), 1), 1000)
        element = f"{' . '.join(map(str, fields.values()))} timeout {seconds}s{milliseconds}ms"
        sets.setdefault(set_name, []).append(element)
    lines = [f"table {TABLE}", f"delete table {TABLE}", f"table {TABLE} {{"]
    rules = []
    # The narrowest come first, so that each packet is counted by the rule that says most about it.
    for set_name in sorted(sets, key=lambda name: ("proto" not in name, -name.count("_"))):
        version, *names = set_name.split("_")
        expressions, types = zip(*(_FIELDS[name][version] for name in names), strict=True)
        elements = ", ".join(sets[set_name])
        lines.append(
            f"set {set_name} {{ type {' . '.join(types)}; flags timeout; counter; elements = {{ {elements} }} }}"
        )
        rules.append(f"{' . '.join(expressions)} @{set_name} drop;")
    essential = f"meta l4proto {{ tcp, udp }} th dport {{ {', '.join(map(str, ESSENTIAL_PORTS))} }} accept;"
    for chain in CHAINS:
        body = " ".join([essential, *rules] if chain == "input" else rules)
        lines.append(f"chain {chain} {{ type filter hook {chain} priority {PRIORITY}; policy accept; {body} }}")
    return "\n".join([*lines, "}\n"])


def rules_in_force(listing: list[dict[str, Any]]) -> dict[Match, int]:
    """The packets dropped by each element of the sets that every chain still looks up."""
    used: dict[str, set[str]] = {}
    for rule in (item["rule"] for item in listing if "rule" in item):
        looked_up = rule["expr"][0].get("match", {}).get("right")
        if isinstance(looked_up, str):
            used.setdefault(looked_up.removeprefix("@"), set()).add(rule["chain"])
    counters = {}
    for nft_set in (item["set"] for item in listing if "set" in item):
        if used.get(nft_set["name"]) != set(CHAINS):
            continue
        _, *names = nft_set["name"].split("_")
        for element in (item["elem"] for item in nft_set.get("elem", ())):
            values = element["val"]["concat"] if len(names) > 1 else [element["val"]]
            fields: dict[str, Any] = {
                name: addresses.canonical(value) if name in ("src", "dst") else int(value)
                for name, value in zip(names, values, strict=True)
            }
            counters[Match(**fields)] = element["counter"]["packets"]
    return counters


def _listing(table: str) -> list[dict[str, Any]]:
    if f"table {table}" not in _nft("list", "tables").splitlines():
        return []
    listing: list[dict[str, Any]] = msgspec.json.decode(_nft("--json", "--numeric", "list", "table", table))["nftables"]
    return listing


def _nft(*arguments: str, script: str = "") -> str:
    try:
        return subprocess.run(
            ["nft", *arguments], input=script, text=True, capture_output=True, check=True, timeout=NFT_TIMEOUT_SECONDS
        ).stdout
    except FileNotFoundError:
        raise UserError("nft is not on the PATH; install the nftables package") from None
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        raise UserError(f"nft failed, as it does without CAP_NET_ADMIN: {str(error.stderr)[:300]}") from None
