"""The inputs that an agent reads by itself, beside a broker."""

from collections.abc import Sequence

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sources.collector import Collector
from edgeids_streams.sources.follow import Follower
from edgeids_streams.sources.interface import Interface
from edgeids_streams.sources.source import Source, SourceContext


def open_source(url: str, context: SourceContext, state: bytes | None, exporters: Sequence[str] = ()) -> Source:
    scheme, found, _ = url.partition("://")
    if not found:
        return Follower(url, context, state)
    if scheme not in ("netflow", "interface"):
        raise UserError(f"a source is a path, netflow://HOST:PORT, interface://NAME or a broker, not {scheme}://")
    if context.expected.kind == "table":
        raise UserError(f"{url} gives flows, and the model takes table rows")
    return Collector(url, context, state, exporters) if scheme == "netflow" else Interface(url, context, state)
