"""Enforces blocks as timed sets in a table of our own. The kernel expires them, even if we are gone."""

import subprocess
import time
from collections.abc import Sequence

from edgeids_agent.responders.policy import ESSENTIAL_PORTS, Block, Match
from edgeids_streams.runtime.errors import UserError

TABLE = "inet edgeids"


def script(blocks: Sequence[Block], now: float) -> str:
    """Replaces the whole table in one transaction. It has a set for each shape of match."""
    sets: dict[tuple[tuple[str, str], ...], dict[str, float]] = {}
    for block in blocks:
        parts = _parts(block.match)
        elements = sets.setdefault(tuple(part[:2] for part in parts), {})
        value = " . ".join(part[2] for part in parts)
        elements[value] = max(elements.get(value, 0), block.until - now, 0.001)
    lines, rules = [f"table {TABLE}", f"delete table {TABLE}", f"table {TABLE} {{"], []
    for shape, elements in sets.items():
        name = "_".join([shape[0][1][:4], *(field.split()[1] for field, _ in shape)])
        members = ", ".join(f"{value} timeout {int(left)}s{int(left % 1 * 1000)}ms" for value, left in elements.items())
        lines.append(
            f"set {name} {{ type {' . '.join(kind for _, kind in shape)}; flags timeout; elements = {{ {members} }} }}"
        )
        rules.append(f"{' . '.join(field for field, _ in shape)} @{name} counter drop;")
    # After destination NAT, so that rules see the inside addresses that alerts name.
    essential = f"meta l4proto {{ tcp, udp }} th dport {{ {', '.join(map(str, ESSENTIAL_PORTS))} }} accept;"
    for hook, own in {"input": [essential, *rules], "forward": rules}.items():
        lines.append(f"chain {hook} {{ type filter hook {hook} priority -10; policy accept; {' '.join(own)} }}")
    return "\n".join([*lines, "}\n"])


def _parts(match: Match) -> list[tuple[str, str, str]]:
    family, kind = ("ip6", "ipv6_addr") if ":" in match.src else ("ip", "ipv4_addr")
    parts = [
        (f"{family} saddr", kind, match.src),
        (f"{family} daddr", kind, match.dst),
        ("meta l4proto", "inet_proto", match.proto),
        ("th dport", "inet_service", match.port),
    ]
    return [(field, kind, str(value)) for field, kind, value in parts if value is not None]


def enforce(blocks: Sequence[Block], _: object = None) -> None:
    try:
        subprocess.run(
            ["nft", "-f", "-"],
            input=script(blocks, time.time()),
            text=True,
            capture_output=True,
            check=True,
            timeout=20,
        )
    except FileNotFoundError:
        raise UserError("nft is not on the PATH; install the nftables package") from None
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        raise UserError(f"nft failed, as it does without CAP_NET_ADMIN: {str(error.stderr)[:300]}") from None
