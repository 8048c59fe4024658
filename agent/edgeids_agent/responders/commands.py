"""What an operator can do to a responder's blocks, whether or not it is running."""

import fcntl
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from edgeids_agent.responders.blocks import Block
from edgeids_agent.responders.ledger import Ledger
from edgeids_agent.responders.nftables import Nftables
from edgeids_streams.runtime.errors import UserError


def lift(folder: Path, matches: Callable[[Block], object]) -> Iterator[str]:
    """Gives the lines to print."""
    ledger = Ledger(folder)
    lifted = ledger.lift(matches)
    if ledger.enforcer == Nftables.kind:
        Nftables().apply(ledger.active(), {})
    yield f"Blocks lifted: {len(lifted)}"
    if lifted and ledger.enforcer == "openflow" and not _is_running(folder):
        yield "The responder is not running, so switches keep these rules until they expire or it starts."


def pause(folder: Path) -> Iterator[str]:
    ledger = Ledger(folder)
    ledger.paused = True
    if ledger.enforcer == Nftables.kind:
        Nftables().apply_locks([], {}, 0)
    yield from lift(folder, lambda block: True)


def describe(folder: Path) -> Iterator[str]:
    """A line on the mode, and one for each block. A block that is not known to be in force says so first."""
    ledger = Ledger(folder)
    if ledger.paused:
        yield "Paused."
    elif not ledger.enforcer:
        yield "Only logging."
    elif _is_running(folder):
        yield f"Enforcing with {ledger.enforcer}."
    else:
        yield f"The responder is not running. Its blocks were made with {ledger.enforcer}."
    blocks = ledger.active()
    doubts = _doubts(folder, ledger, blocks) if ledger.enforcer else {}
    for block in blocks:
        cause = f"{block.class_name}, alert {block.alert_id} from {block.gateway}"
        line = f"{block.match}: {block.until - time.time():.0f} s left ({cause})"
        yield f"{doubts[block]}: {line}" if block in doubts else line


def _is_running(folder: Path) -> bool:
    """A running responder holds its state folder's lock."""
    try:
        with (folder / "responder.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _doubts(folder: Path, ledger: Ledger, blocks: list[Block]) -> dict[Block, str]:
    """Asks the firewall itself if this user may. Otherwise it goes by the responder's last inspection."""
    if ledger.enforcer == Nftables.kind:
        try:
            return {block: f"NOT IN FORCE ({cause})" for block, cause in Nftables().inspect(blocks, {}).missing.items()}
        except UserError:
            pass
    verified = ledger.verified if _is_running(folder) else {}
    causes = {block: verified.get(str(block.match)) for block in blocks}
    return {
        block: f"NOT IN FORCE ({cause})" if cause else "NOT VERIFIED" for block, cause in causes.items() if cause != ""
    }
