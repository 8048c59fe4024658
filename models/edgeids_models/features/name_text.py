"""What a domain name says by itself: how unlike real names it is spelt, and whether it is well known.

The statistics come from public lists of harmless domains, and hold no name. They are no part of a bundle,
so a feature means the same under every model.
"""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

STATISTICS = Path(__file__).with_name("name_statistics.npz")
STEPS_PER_BIT = 8  # The unit of the stored costs.

_ALPHABET = b"abcdefghijklmnopqrstuvwxyz0123456789-"
_OTHER = len(_ALPHABET)
_BOUNDARY = _OTHER + 1
_MARK = bytes([_BOUNDARY])
SYMBOLS = _BOUNDARY + 1
_SYMBOL_OF_BYTE = bytes(_ALPHABET.index(byte) if byte in _ALPHABET else _OTHER for byte in range(256))
_MAX_SCORED_CHARACTERS = 40

# Services that give anybody a free name for a changing address, or a free tunnel to it.
_DYNAMIC_DNS = re.compile(
    r"dyndns|dynamic-?dns|ddns|dynu|dynv6|no-?ip\.|duckdns|changeip|dnsalias|homeip|3322\.|ngrok|portmap\.|ply\.gg"
    r"|trycloudflare|(?:hopto|zapto|sytes|myftp|mooo|myvnc|redirectme|serve(?:ftp|http|beer|blog|game|o))\."
)
# Where nearly all vendors keep their services.
_COMMON_SUFFIXES = frozenset("com net org io cn de uk jp fr eu nl se gov edu cloud tv google goog ms aws".split())


@dataclass(frozen=True)
class NameStatistics:
    trigram_costs: memoryview  # For each trigram, -log2 of the chance of its last symbol after the two before.
    popular: np.ndarray  # The sorted hashes of well-known registered domains.


@cache
def statistics() -> NameStatistics:
    with np.load(STATISTICS) as arrays:
        costs = arrays["trigram_costs"].reshape(SYMBOLS, SYMBOLS, SYMBOLS)
        return NameStatistics(trigram_costs=costs.data, popular=arrays["popular"])


def domain_hash(domain: str) -> int:
    return zlib.crc32(domain.encode(errors="replace"))


def _symbol_triples(label: str) -> Iterator[tuple[int, int, int]]:
    """The trigrams of a label, with its start and end marked."""
    symbols = label[:_MAX_SCORED_CHARACTERS].encode("ascii", "replace").translate(_SYMBOL_OF_BYTE)
    padded = _MARK * 2 + symbols + _MARK
    return zip(padded, padded[1:], padded[2:], strict=False)


def trigrams(label: str) -> list[int]:
    """Where each of a label's trigrams is among the stored costs."""
    return [(first * SYMBOLS + second) * SYMBOLS + third for first, second, third in _symbol_triples(label)]


def surprise(label: str) -> float:
    """Bits for each character under a model of real names: about 3.5 for words, and over 6 for random letters."""
    costs = list(map(statistics().trigram_costs.__getitem__, _symbol_triples(label)))
    return sum(costs) / len(costs) / STEPS_PER_BIT


def is_popular(domain: str) -> bool:
    popular = statistics().popular
    wanted = np.uint32(domain_hash(domain))
    position = popular.searchsorted(wanted)
    return bool(position < len(popular) and popular[position] == wanted)


@lru_cache(maxsize=1024)
def is_dynamic_dns(domain: str) -> bool:
    return _DYNAMIC_DNS.search(domain) is not None


def has_common_suffix(domain: str) -> bool:
    return domain.rpartition(".")[2] in _COMMON_SUFFIXES
