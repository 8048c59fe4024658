"""Opens the outputs that a user's settings name. docs/outputs.md describes each."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from msgspec import Struct

from edgeids_streams.protocol.alert import Severity
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.sinks.eve_file import EveFile
from edgeids_streams.sinks.interface import Output
from edgeids_streams.sinks.standard_output import StandardOutput

_WEBHOOK_SCHEMES = ("http", "https")
# These refuse EVE, and Apprise knows them by their own URLs.
_CHAT_HOOKS = ("https://hooks.slack.com/services/", "https://discord.com/api/webhooks/")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]+):(//)?")
_HEADER = re.compile(r"(?:(?P<host>[^=\s]+)=)?(?P<name>[\w-]+):\s*(?P<value>[ -~]+)", re.ASCII)
_SEVERITY_MARK = "#severity="
_SEVERITIES = {word: severity for severity in Severity for word in (severity.word, str(severity.value))}


class OutputSettings(Struct, frozen=True, kw_only=True):
    output: Sequence[str] = ()
    webhook_severity: int = Severity.MEDIUM
    webhook_header: Sequence[str] = ()
    console_url: str | None = None


def open_outputs(settings: OutputSettings) -> list[Output]:
    """Also makes each file, so that a wrong path shows at the start and not at the first alert."""
    outputs = [open_output(url, settings) for url in settings.output]
    for output in outputs:
        if isinstance(output, EveFile):
            output.create()
    return list({output.label: output for output in outputs}.values())


def open_output(url: str, settings: OutputSettings) -> Output:
    """No error repeats the URL, which may hold a token."""
    url, marked, word = url.partition(_SEVERITY_MARK)
    if marked and word.lower() not in _SEVERITIES:
        raise UserError(f"an output ends in {_SEVERITY_MARK} and then high, medium or low")
    output = _open(url, settings)
    if marked:
        output.severity = _SEVERITIES[word.lower()]
    return output


def _open(url: str, settings: OutputSettings) -> Output:
    found = _SCHEME.match(url)
    if found is None:
        if "://" in url:
            raise UserError("an output's URL begins with its scheme, as in https://HOST/PATH")
        return StandardOutput("standard output") if url == "-" else EveFile(url)
    scheme = found[1].lower()
    if not found[2]:
        raise UserError(f"an output that begins {scheme}: is written {scheme}://..., or for a file ./{scheme}:...")
    output: Output
    if scheme.startswith("syslog"):
        from edgeids_streams.sinks import syslog

        if scheme not in syslog.PORTS:
            raise UserError(f"syslog's schemes are {', '.join(syslog.PORTS)}")
        return syslog.open_syslog(url)
    if _is_webhook(url):
        from edgeids_streams.sinks.webhook import Webhook

        output = Webhook(url, _headers_for(url, settings))
    else:
        from edgeids_streams.sinks.notifications import Notifications

        output = Notifications(url, settings.console_url)
    output.severity = Severity(settings.webhook_severity)
    return output


def _is_webhook(url: str) -> bool:
    return url.partition("://")[0].lower() in _WEBHOOK_SCHEMES and not url.startswith(_CHAT_HOOKS)


def _headers_for(url: str, settings: OutputSettings) -> dict[str, str]:
    """A header is usually one service's token, so it never goes to another host by default."""
    hosts = {_host(other) for other in settings.output if _is_webhook(other)}
    headers = {}
    for text in settings.webhook_header:
        header = _HEADER.fullmatch(text.strip())
        if header is None:
            raise UserError("a --webhook-header is written 'NAME: VALUE' or 'HOST=NAME: VALUE'")
        if header["host"] is None and len(hosts) > 1:
            raise UserError(f"there are webhooks on several hosts; write 'HOST={header['name']}: VALUE'")
        host = (header["host"] or _host(url)).lower()
        if host not in hosts:
            raise UserError(f"the header {header['name']} is for a host that has no webhook")
        if host == _host(url):
            headers[header["name"]] = header["value"]
    return headers


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
