"""The inputs that an agent reads by itself, beside a broker."""

from collections.abc import Sequence

from edgeids_streams.errors import UserError
from edgeids_streams.sources.collector import Collector
from edgeids_streams.sources.follow import Follower
from edgeids_streams.sources.interface import Interface
from edgeids_streams.sources.source import Source, Wiring


def open_source(url: str, wiring: Wiring, state: bytes | None, exporters: Sequence[str] = ()) -> Source:
    scheme, found, _ = url.partition("://")
    if not found:
        return Follower(url, wiring, state)
    if scheme not in ("netflow", "interface"):
        raise UserError(f"a source is a path, netflow://HOST:PORT, interface://NAME or a broker, not {scheme}://")
    if wiring.expected.kind == "table":
        raise UserError(f"{url} gives flows, and the model takes table rows")
    return Collector(url, wiring, state, exporters) if scheme == "netflow" else Interface(url, wiring, state)
