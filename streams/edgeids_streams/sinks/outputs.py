"""Opens the output that a URL names."""

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sinks.eve_file import EveFile
from edgeids_streams.sinks.interface import Output
from edgeids_streams.sinks.standard_output import StandardOutput


def open_output(url: str, webhook_severity: int) -> Output:
    scheme, found, _ = url.partition("://")
    if url == "-":
        return StandardOutput("standard output")
    if not found:
        return EveFile(url)
    if scheme == "syslog":
        from edgeids_streams.sinks.syslog import Syslog

        return Syslog(url)
    if scheme in ("http", "https"):
        from edgeids_streams.sinks.webhook import Webhook

        return Webhook(url, webhook_severity)
    raise UserError(f"an output is a path, -, syslog://HOST:PORT or a webhook's URL, not {scheme}://")
