"""Rules from the settings, from the trainer, and from a file that is read again when it changes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log

T = TypeVar("T")


class RuleList(Generic[T]):
    def __init__(self, sort: str, parse: Callable[[str], T], texts: Iterable[str], path: str | None) -> None:
        """`sort` names the rules in messages."""
        self._sort = sort
        self._parse = parse
        self._path = Path(path) if path else None
        self._fixed = list(map(parse, texts))
        self._listed: list[T] = []
        self._group: list[T] = []
        self._group_changed = False
        self._stamp: object = None
        self.rules = self._fixed
        self._load()

    def set_group_rules(self, rules: list[T]) -> None:
        """They hold at once, and the next `reload` reports the change."""
        self._group = rules
        self._group_changed = True
        self.rules = self._fixed + self._listed + rules

    def reload(self, problems: Problems) -> bool:
        """Whether the rules changed. A file with a mistake leaves them as they were."""
        group_changed = self._group_changed
        self._group_changed = False
        try:
            return self._load() or group_changed
        except UserError as error:
            problems.report(f"{self._sort}_list_errors", f"{error}; the earlier rules stay")
            return group_changed

    def _load(self) -> bool:
        if self._path is None:
            return False
        try:
            status = self._path.stat()
            stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
            if stamp == self._stamp:
                return False
            self._stamp = stamp
            lines = self._path.read_text("utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise UserError(f"cannot read the {self._sort}-list {self._path}: {error.strerror}") from None
        listed = []
        for number, line in enumerate(lines, 1):
            try:
                if text := line.partition("#")[0].strip():
                    listed.append(self._parse(text))
            except UserError as error:
                raise UserError(f"{self._path}, line {number}: {error}") from None
        self._listed = listed
        self.rules = self._fixed + listed + self._group
        log.info("read %d %s rules from %s", len(listed), self._sort, self._path)
        return True
