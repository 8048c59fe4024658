"""Shows how far training has come, on standard error."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from edgeids_streams.runtime.problems import log

T = TypeVar("T")


def steps(items: Sequence[T], title: str) -> Iterable[T]:
    """A bar on a terminal, and a log line elsewhere."""
    if not sys.stderr.isatty():
        log.info("%s", title)
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, f"{title:<44}", console=Console(stderr=True))
