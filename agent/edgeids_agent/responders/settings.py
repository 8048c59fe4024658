"""A responder's settings, and the options that give them. It imports nothing heavy, so that `--help` is quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct

from edgeids_agent import options
from edgeids_agent.options import setting
from edgeids_streams.runtime.errors import UserError

if TYPE_CHECKING:
    from edgeids_streams.brokers.interface import BrokerSettings


class ResponderSettings(Struct, frozen=True, kw_only=True):
    broker: "BrokerSettings"
    source: str | None
    agent_dir: Path | None
    name: str
    group: str
    trust: Sequence[str]
    gateway: Sequence[str]
    local: Sequence[str]
    protect: Sequence[str]
    allow: Sequence[str]
    allow_file: str | None
    leases: str | None
    enforce: bool
    block_severity: int
    block_seconds: float
    max_blocks: int
    blocks_a_minute: int
    state_dir: Path


state_dir = options.state_dir("responder")
responding = options.together(
    setting("--enforce", is_flag=True, help="Really block. Without it, blocks are only logged."),
    setting("--source", metavar="FILE", help="The local agent's alert file, in place of a broker or beside it."),
    setting(
        "--agent-dir",
        type=click.Path(file_okay=False, path_type=Path),
        help="The local agent's --state-dir, to enforce its locks. By default, that of an agent with this --name.",
    ),
    options.name,
    options.group,
    setting("--trust", multiple=True, metavar="KEY", help="A trainer's public key, to take its allow-list and lifts."),
    setting(
        "--gateway",
        multiple=True,
        metavar="SPEC",
        help="A gateway to obey: 'NAME net=CIDR switch=DPID'. By default, --name.",
    ),
    options.local_networks,
    setting("--protect", multiple=True, metavar="CIDR", help="More addresses never to block, such as the trainer's."),
    options.allow_list,
    options.leases,
    setting(
        "--block-severity",
        type=click.IntRange(1, 3),
        default=1,
        help="The lowest severity that is blocked: 1 high, 2 medium, 3 low.",
    ),
    setting(
        "--block-seconds",
        type=click.FloatRange(1, 65535),
        default=600,
        help="How long a host's first block lasts, unless the attack goes on.",
    ),
    setting("--max-blocks", type=click.IntRange(1), default=256, help="The most blocks at one time."),
    setting("--blocks-a-minute", type=click.IntRange(1), default=30, help="The most that may start in a minute."),
    state_dir,
    options.broker(required=False),
    options.common,
)


def settings_from_environment() -> ResponderSettings:
    """From EDGEIDS_* variables and the file that EDGEIDS_CONFIG names, for a process with no command line of ours."""

    @click.command()
    @responding
    def read(**values: Any) -> ResponderSettings:
        return ResponderSettings(**values)

    try:
        settings: ResponderSettings = read.main([], standalone_mode=False)
    except click.ClickException as error:
        raise UserError(error.format_message()) from None
    return settings
