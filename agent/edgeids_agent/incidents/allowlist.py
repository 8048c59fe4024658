"""The allow-list: traffic that never counts towards an incident."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log


@dataclass(frozen=True)
class Rule:
    """Written `CIDR to=CIDR port=N class=NAME`. Any part may be left out; all that are given must match."""

    source: Networks | None = None
    target: Networks | None = None
    port: int | None = None
    kind: str | None = None

    @classmethod
    def parse(cls, text: str, classes: Sequence[str]) -> "Rule":
        parts = {key or "from": value for key, _, value in (word.rpartition("=") for word in text.lower().split())}
        port, kind = parts.get("port", "0"), parts.get("class")
        if not parts or len(parts) < len(text.split()) or set(parts) - {"from", "to", "port", "class"}:
            raise UserError(f"write the allow rule {text!r} as CIDR to=CIDR port=N class=NAME, with any left out")
        if not port.isdecimal() or int(port) > 65535:
            raise UserError(f"the allow rule {text!r} has no port from 0 to 65535")
        if kind and kind not in classes:
            raise UserError(f"the allow rule {text!r} names no class; they are {', '.join(classes)}")
        source, target = (Networks([parts[end]]) if end in parts else None for end in ("from", "to"))
        return cls(source, target, int(port) if "port" in parts else None, kind)

    def matches(self, src: np.ndarray, dst: np.ndarray, port: np.ndarray, kind: np.ndarray) -> np.ndarray:
        found = np.ones(len(port), bool) if self.port is None else port == self.port
        if self.source:
            found &= self.source.holds(src)
        if self.target:
            found &= self.target.holds(dst)
        return found & (kind == self.kind) if self.kind else found


class AllowList:
    """Rules from the settings, and from a file that is read again when it changes."""

    def __init__(
        self,
        classes: Sequence[str],
        rules: Iterable[str] = (),
        path: str | None = None,
        own: Callable[[], list[Rule]] = list,
    ) -> None:
        self._classes, self._path = classes, Path(path) if path else None
        self._fixed = [Rule.parse(rule, classes) for rule in rules]
        self._listed: list[Rule] = []
        self._find_own = own
        self._own = own()  # For the agent's own traffic.
        self._stamp: object = None
        self._load()

    @property
    def rules(self) -> list[Rule]:
        return self._own + self._fixed + self._listed

    def allows(self, src: np.ndarray, dst: np.ndarray, port: np.ndarray, kind: np.ndarray) -> np.ndarray:
        return np.any([np.zeros(len(port), bool), *(rule.matches(src, dst, port, kind) for rule in self.rules)], axis=0)

    def allows_class(self, class_name: str) -> bool:
        """Whether a rule allows the class whatever its hosts."""
        return any(rule.kind == class_name and not (rule.source or rule.target) for rule in self.rules)

    def reload(self, problems: Problems) -> bool:
        """Whether the rules changed. A file with a mistake leaves them as they were."""
        own = self._find_own()
        own_changed = own != self._own
        self._own = own
        try:
            return self._load() or own_changed
        except UserError as error:
            problems.report("allow_list_errors", f"{error}; the earlier rules stay")
            return own_changed

    def _load(self) -> bool:
        if self._path is None:
            return False
        try:
            status = self._path.stat()
            stamp, self._stamp = self._stamp, (status.st_ino, status.st_mtime_ns, status.st_size)
            if stamp == self._stamp:
                return False
            lines = self._path.read_text("utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise UserError(f"cannot read the allow-list {self._path}: {error.strerror}") from None
        rules = []
        for number, line in enumerate(lines, 1):
            try:
                if text := line.partition("#")[0].strip():
                    rules.append(Rule.parse(text, self._classes))
            except UserError as error:
                raise UserError(f"{self._path}, line {number}: {error}") from None
        self._listed = rules
        log.info("read %d allow rules from %s", len(rules), self._path)
        return True
