"""The inputs that an agent reads by itself, beside a broker."""

from collections.abc import Sequence

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sources.collector import Collector
from edgeids_streams.sources.follow import Follower
from edgeids_streams.sources.source import Source, SourceContext

SOURCE_FORMS = "a path, conntrack://, netflow://HOST:PORT, interface://NAME, names://INTERFACE or a broker"


def open_source(url: str, context: SourceContext, state: bytes | None, exporters: Sequence[str] = ()) -> Source:
    scheme, found, _ = url.partition("://")
    if not found:
        return Follower(url, context, state)
    if scheme not in ("conntrack", "netflow", "interface", "names"):
        raise UserError(f"a source is {SOURCE_FORMS}, not {scheme}://")
    if context.expected.kind == "table":
        raise UserError(f"{url} reads the network, and the model takes table rows")
    if scheme == "netflow":
        return Collector(url, context, state, exporters)
    if scheme == "conntrack":
        from edgeids_streams.sources.conntrack import Conntrack

        return Conntrack(url, context, state)
    from edgeids_streams.sources.interface import Interface

    return Interface(url, context, state)
