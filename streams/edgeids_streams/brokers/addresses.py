"""Keeps the brokers' addresses up to date, so that their traffic is allowed and they are never blocked."""

import socket
import threading
import time
from collections.abc import Iterable

from cachetools import TTLCache

REFRESH_SECONDS = 60
RETRY_SECONDS = 3
FIRST_ANSWER_SECONDS = 2
REMEMBERED_SECONDS = 86400  # A connection, and its flow records, outlast the DNS answer that it was made with.
MAX_ADDRESSES = 256


class BrokerAddresses:
    """Resolves (host, port) pairs again and again in a thread, since DNS may be down, slow or changing.

    `current` holds (address, port) pairs. It is replaced whole, so any thread may read it at any time.
    """

    def __init__(self, servers: Iterable[tuple[str, int]]) -> None:
        self.current: frozenset[tuple[str, int]] = frozenset()
        self._servers = set(servers)
        self._seen: TTLCache[tuple[str, int], None] = TTLCache(MAX_ADDRESSES, REMEMBERED_SECONDS, time.monotonic)
        self._tried = threading.Event()
        self._closed = threading.Event()
        if self._servers:
            threading.Thread(target=self._keep_resolving, daemon=True).start()
            self._tried.wait(FIRST_ANSWER_SECONDS)

    def close(self) -> None:
        self._closed.set()

    def _keep_resolving(self) -> None:
        while not self._closed.is_set():
            resolved = [self._resolve(host, port) for host, port in self._servers]
            if any(resolved):  # While DNS is down, the last answers stand.
                self.current = frozenset(self._seen)
            self._tried.set()
            self._closed.wait(REFRESH_SECONDS if all(resolved) else RETRY_SECONDS)

    def _resolve(self, host: str, port: int) -> bool:
        try:
            answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, ValueError):
            return False
        for *_, socket_address in answers:
            address = str(socket_address[0]).partition("%")[0]
            self._seen[address, port] = None
        return True
