"""Options that commands share. Each is also a TOML key and an EDGEIDS_* variable."""

import functools
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from edgeids_streams.runtime.errors import UserError

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


class _Text(click.types.StringParamType):
    envvar_list_splitter = ";"  # Paths and rules hold spaces.


class Options:
    """A decorator that adds options to a command, and knows their keys."""

    def __init__(self, keys: list[str], decorators: Sequence[Decorator]) -> None:
        self.keys = keys
        self._decorators = decorators

    def __call__(self, command: Command) -> Command:
        for decorate in reversed(self._decorators):
            command = decorate(command)
        return command


def setting(*names: str, **details: Any) -> Options:
    flag = next(name for name in names if name.startswith("--"))
    key = flag.partition("/")[0].removeprefix("--").replace("-", "_")
    if details.get("multiple"):
        details.setdefault("type", _Text())
    shown = bool(details.get("default")) and not callable(details["default"])
    return Options([key], [click.option(*names, envvar=f"EDGEIDS_{key.upper()}", show_default=shown, **details)])


def together(*parts: Options) -> Options:
    return Options([key for part in parts for key in part.keys], parts)


def gathered(name: str, build: Callable[..., Any], *parts: Options) -> Options:
    """Hands the command one object in place of these options. `build` takes them by name."""
    options = together(*parts)

    def gather(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> Any:
            built = build(**{key: values.pop(key) for key in options.keys})
            return command(**{name: built}, **values)

        return run

    return Options([name], [options, gather])


def _all_settings(context: click.Context, command: click.Command) -> set[str | None]:
    found = {parameter.name for parameter in command.params}
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        found |= _all_settings(context, command.get_command(context, name))  # type: ignore[attr-defined]
    return found


def _read_config(context: click.Context, _: click.Parameter, path: str | None) -> None:
    """A service takes only its own keys. Other commands pass over them, so that they can use its file."""
    if path is None:
        return
    import difflib
    import tomllib

    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"cannot read the configuration {path}: {error}") from None
    values = {key.replace("-", "_"): value for key, value in table.items()}
    context.meta["mapping"] = values.pop("mapping", None)
    own = {parameter.name: parameter for parameter in context.command.params}
    root = context.find_root()
    strict = context.command.name in ("agent", "trainer") or values.keys() <= own.keys()
    known = set(own) if strict else _all_settings(root, root.command)
    for key, value in values.items():
        if key not in known:
            close = difflib.get_close_matches(key, [name for name in known if name], 1)
            raise UserError(f"{path} has the unknown key {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
        if key in own and own[key].multiple:
            values[key] = _as_list(value)
        elif key in own and isinstance(value, list | dict):
            raise UserError(f"{path}: {key!r} takes one value")
    context.default_map = values


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [f"{key}={item}" for key, item in value.items()]
    return value if isinstance(value, list) else [value]


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        import json

        return json.dumps({"time": record.created, "level": record.levelname.lower(), "message": record.getMessage()})


class _PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.lower()}: {printable(record.getMessage())}"


def printable(text: str) -> str:
    """Text from outside, with nothing in it that a terminal would obey."""
    return text if text.isprintable() else "".join(character if character.isprintable() else "?" for character in text)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def _start_logging(context: click.Context, _: click.Parameter, style: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines() if style == "json" else _PlainLines())
    log = logging.getLogger("edgeids")
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.INFO)


common = together(
    setting(
        "--config",
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=_read_config,
        help="A TOML file of settings.",
    ),
    setting(
        "--log-format",
        type=click.Choice(["plain", "json"]),
        default="plain",
        expose_value=False,
        callback=_start_logging,
        help="How logs are written.",
    ),
)


def default_state(role: str) -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "edgeids" / role


def state_dir(role: str) -> Options:
    kind = click.Path(file_okay=False, path_type=Path)
    return setting(
        "--state-dir",
        type=kind,
        default=lambda: default_state(role),
        help=f"Where the {role} keeps its state.",
    )


def _expected(format: str | None, label_column: str | None, benign_label: tuple[str, ...]) -> Any:
    from edgeids_streams.formats.catalog import from_mapping
    from edgeids_streams.formats.recognition import FORMAT_NAMES, InputSpec

    mapping = click.get_current_context().meta.get("mapping")
    if format not in (None, *FORMAT_NAMES) or (format == "mapping" and not mapping):
        raise UserError(f"--format is one of {', '.join(FORMAT_NAMES)}; mapping needs a [mapping] in --config")
    form = from_mapping(mapping) if mapping else None
    return InputSpec(format=format, mapping=form, label_column=label_column, benign_labels=benign_label)


reading = gathered(
    "expected",
    _expected,
    setting("--format", metavar="NAME", help="The input's format. By default it is recognised."),
    setting("--label-column", metavar="NAME", help="The column of a table that holds its classes."),
    setting("--benign-label", multiple=True, metavar="VALUE", help="A label that means benign, such as OK."),
)


def _detection(**values: Any) -> Any:
    from edgeids_agent.settings import DetectionSettings

    return DetectionSettings(**values)


local_networks = setting(
    "--local",
    multiple=True,
    metavar="CIDR",
    help="The local networks, in place of the private ranges and the LAN's.",
)
allow_list = together(
    setting(
        "--allow", multiple=True, metavar="RULE", help="Traffic to ignore: 'HOSTS to=HOSTS port=PORTS class=NAME'."
    ),
    setting("--allow-file", metavar="FILE", help="Such rules, one a line. It is read again when it changes."),
)
detecting = gathered(
    "detection",
    _detection,
    setting("--model", default="builtin", metavar="BUNDLE", help="The model."),
    local_networks,
    allow_list,
    setting("--rule", multiple=True, metavar="RULE", help="A policy: 'only HOSTS to=HOSTS port=PORTS', or 'deny ...'."),
    setting("--rule-file", metavar="FILE", help="Such rules, one a line. It is read again when it changes."),
    setting(
        "--learn-hours",
        type=click.FloatRange(0, 24 * 365, min_open=True),
        default=24,
        help="How long a device's habits are learnt before its changes are reported.",
    ),
    setting("--max-devices", type=click.IntRange(0, 50_000), default=2048, help="The most devices that get a profile."),
    setting(
        "--quiet-after",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="Close an incident after so long with no flagged flow. By default each kind has its own time.",
    ),
    setting("--window-bits", type=click.IntRange(10, 22), default=15, help="One more doubles the windows' memory."),
)


def _outputs(**values: Any) -> Any:
    from edgeids_streams.sinks.outputs import OutputSettings

    return OutputSettings(**values)


console_url = setting(
    "--console-url", metavar="URL", help="The console's address as people reach it, for notifications' links."
)
outputs = gathered(
    "outputs",
    _outputs,
    setting(
        "--output",
        multiple=True,
        metavar="URL",
        help="Where else alerts go: a file, -, a syslog server, a webhook or an Apprise URL.",
    ),
    setting(
        "--webhook-severity",
        type=click.IntRange(1, 3),
        default=2,
        help="The lowest severity that webhooks and notifications get: 1 high, 2 medium, 3 low.",
    ),
    setting("--webhook-header", multiple=True, metavar="[HOST=]NAME:VALUE", help="A header for a webhook's requests."),
    console_url,
)


def _broker(
    broker: str | None,
    broker_username: str | None,
    broker_password: str | None,
    broker_password_file: str | None,
    ca_file: str | None,
    cert_file: str | None,
    key_file: str | None,
    sasl_mechanism: str,
    topic: tuple[str, ...],
) -> Any:
    from edgeids_streams.brokers.interface import BrokerSettings

    try:
        password = Path(broker_password_file).read_text().strip() if broker_password_file else broker_password
    except OSError as error:
        raise UserError(f"cannot read {broker_password_file}: {error.strerror}") from None
    topics = {channel: name for channel, _, name in (pair.partition("=") for pair in topic)}
    return BrokerSettings(
        url=broker or "",
        username=broker_username,
        password=password,
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
        sasl_mechanism=sasl_mechanism,
        topics=topics,
    )


def broker(required: bool = True) -> Options:
    return gathered(
        "broker",
        _broker,
        setting("--broker", metavar="URL", required=required, help="mqtt://, mqtts://, kafka:// or kafkas://."),
        setting("--broker-username", metavar="NAME", help="The account on the broker."),
        setting("--broker-password", hidden=True),  # For the variable and the TOML key; a flag shows in `ps`.
        setting("--broker-password-file", metavar="FILE", help="A file that holds its password."),
        setting("--ca-file", metavar="FILE", help="The authority that signed the broker's certificate."),
        setting("--cert-file", metavar="FILE", help="This client's certificate."),
        setting("--key-file", metavar="FILE", help="Its private key."),
        setting(
            "--sasl-mechanism",
            type=click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]),
            default="PLAIN",
            help="For Kafka.",
        ),
        setting("--topic", multiple=True, metavar="CHANNEL=TOPIC", help="Another name for a topic."),
    )


def checked_name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    from edgeids_streams.protocol import topics

    return name and topics.checked_name(name)


name = setting(
    "--name",
    default=lambda: os.uname().nodename.partition(".")[0][:64],
    callback=checked_name,
    help="The gateway's name; by default, the host's.",
)
group = setting(
    "--group",
    default="default",
    callback=checked_name,
    help="Agents of one group share models and corrections.",
)
leases = setting("--leases", metavar="FILE", help="The DHCP server's lease file, to know devices by MAC.")
