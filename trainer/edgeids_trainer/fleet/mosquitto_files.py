"""Mosquitto's password file and ACL file. Each is written in place, so it keeps the owner and mode that it has."""

import base64
import hashlib
import secrets
from pathlib import Path

from edgeids_streams.runtime.storage import PRIVATE

_HASH_ROUNDS = 101  # As mosquitto_passwd does; the password is random, so more would add nothing.


class MosquittoFiles:
    def __init__(self, folder: Path) -> None:
        self.passwords = folder / "passwords"
        self.acl = folder / "acl"

    def has_password(self, name: str) -> bool:
        return any(line.startswith(f"{name}:") for line in _lines(self.passwords))

    def has_rights(self, name: str) -> bool:
        return ["user", name] in (line.split() for line in _lines(self.acl))

    def set_password(self, name: str, password: str | None) -> None:
        """None removes the account."""
        kept = [line for line in _lines(self.passwords) if not line.startswith(f"{name}:")]
        _write(self.passwords, [*kept, f"{name}:{_hash(password)}"] if password else kept)

    def set_rights(self, name: str, rights: list[str]) -> None:
        """Replaces the user's `topic` lines, and leaves every other line as it is. With no rights, removes the user."""
        kept = []
        in_entry = False
        for line in _lines(self.acl):
            words = line.split()
            if words[:1] == ["user"]:
                in_entry = words[1:] == [name]
            if not (in_entry and words[:1] in ([], ["user"], ["topic"])):
                kept.append(line)
        while kept and not kept[-1].strip():
            kept.pop()
        entry = ["", f"user {name}", *(f"topic {right}" for right in rights)] if rights else []
        _write(self.acl, kept + entry)


def _lines(path: Path) -> list[str]:
    return path.read_text().splitlines() if path.exists() else []


def _write(path: Path, lines: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(PRIVATE)
    path.write_text("".join(f"{line}\n" for line in lines))


def _hash(password: str) -> str:
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _HASH_ROUNDS)
    return f"$7${_HASH_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"
