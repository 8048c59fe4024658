"""The console's sessions. Only a digest of each cookie is kept, so a copy of the store signs nobody in."""

import time

from edgeids_trainer.store.database import Store

LIFETIME_SECONDS = 12 * 3600
MAX_SESSIONS = 1000


def begin(store: Store, digest: str) -> None:
    with store:
        newest = "SELECT digest FROM sessions WHERE expires > ? ORDER BY expires DESC LIMIT ?"
        store.run(f"DELETE FROM sessions WHERE digest NOT IN ({newest})", time.time(), MAX_SESSIONS)
        store.insert("sessions", digest=digest, expires=time.time() + LIFETIME_SECONDS)


def is_open(store: Store, digest: str) -> bool:
    return bool(store.value("SELECT 1 FROM sessions WHERE digest = ? AND expires > ?", digest, time.time()))


def end(store: Store, digest: str) -> None:
    store.run("DELETE FROM sessions WHERE digest = ?", digest)


def leave_message(store: Store, digest: str, message: bytes) -> None:
    """For the session's next page."""
    store.update("sessions", "digest", digest, message=message)


def take_message(store: Store, digest: str) -> bytes | None:
    message: bytes | None = store.value("SELECT message FROM sessions WHERE digest = ?", digest)
    if message:
        store.update("sessions", "digest", digest, message=None)
    return message
