"""The inputs of the two models that read DNS questions: running averages over a client's different names.

The tunnel model follows the names under one domain. The model of generated domains follows the domains that
do not exist, or that are spelt like no real one.
"""

import math
import re
import string
import zlib
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, field

from edgeids_models.features import name_text
from edgeids_streams.records.domains import NameParts, split_name
from edgeids_streams.records.names import NO_SUCH_DOMAIN, Lookup

NO_DOMAIN = ""  # Stands for the domain of names that are data from end to end.
CHECKPOINTS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)  # Scored at these counts of different names,
LATER_STEP = 64  # and then at each multiple of this.
IDLE_SECONDS = 3 * 3600  # After such a pause, the averages start again.
UNCOUNTED_NAMES = 3  # Most domains never get more, so their names are not even measured.
AVERAGED = 24  # About how many of the latest names an average follows.
RANDOM_SURPRISE = 5.6  # Bits for each character, from which a domain that exists is looked at too.

_MIN_RANDOM_LENGTH = 8
_MAX_PLAIN_DOMAIN = 30
_MAX_REVERSE_NAME = 80
_ADDRESS_PARTS = 4
_MARK_BYTES = 3
_REMEMBERED_NAMES = 48

# IANA's numbers for the types of question. Type 0 stands for a source that does not say.
_ADDRESS_TYPES = frozenset({0, 1, 28, 64, 65})  # A, AAAA, SVCB, HTTPS
_TEXT_TYPES = frozenset({16, 99})  # TXT, SPF
_HOST_TYPES = frozenset({5, 15, 33})  # CNAME, MX, SRV
_ZONE_TYPES = frozenset({2, 6, 12, 35, 43, 52, 257})  # NS, SOA, PTR, NAPTR, DS, TLSA, CAA

_HEX_RUN = re.compile(r"[0-9a-f]{8,}")
_DIGITS = string.digits.encode()
_ODD_CHARACTER = re.compile(r"[^a-z0-9._-]")
_ADDRESS = re.compile(r"(?:^|[.-])(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:[.-]|$)){4}|^(?:[0-9a-f]\.){31}")
_EMBEDDED_DOMAIN = re.compile(r"[a-z0-9]\.(?:com|net|org|info|io|co|de|uk|ru|cn|edu|gov)(?:\.|$)")
# Virus scanners and mail filters send hashes of files and addresses to these, which is a tunnel in all but intent.
_REPUTATION_SERVICES = frozenset(
    "mcafee.com trellix.com sophosxl.net sophosxl.com e5.sk eset.com trendmicro.com spamhaus.org spamhaus.net "
    "senderbase.org cymru.com barracudabrts.com nessus.org sonicwall.com webcfs00.com avast.com rspamd.com "
    "surbl.org uribl.com dnswl.org spameatingmonkey.net mailshell.net abusix.zone zvelo.com".split()
)


class Averages(Struct, array_like=True, gc=False):
    """Means that follow the latest values."""

    count: int = 0
    last_time: float = 0.0
    means: bytes = b""  # As 32-bit floats, which take an eighth of a list's memory.
    score: float = 0.0  # At the last checkpoint.
    reported: int = 0  # The count as an incident last had it.

    def add(self, time: float, values: Sequence[float]) -> None:
        """The first of the means is that of the logarithm of the time between values."""
        gap = math.log1p(abs(time - self.last_time)) if self.count else 0.0
        self.count += 1
        self.last_time = time
        weight = 1 / min(self.count, AVERAGED)
        means = array("f", self.means or [0.0] * (1 + len(values)))
        moved = [mean + (value - mean) * weight for mean, value in zip(means, (gap, *values), strict=True)]
        self.means = array("f", moved).tobytes()

    def expire(self, time: float) -> None:
        if abs(time - self.last_time) > IDLE_SECONDS:
            self.count = 0
            self.score = 0.0
            self.reported = 0

    @property
    def is_due(self) -> bool:
        return self.count in CHECKPOINTS or (self.count > CHECKPOINTS[-1] and self.count % LATER_STEP == 0)

    def row(self) -> list[float]:
        return [min(self.count, CHECKPOINTS[-1]), *array("f", self.means)]


@lru_cache(maxsize=1024)
def question_parts(name: str) -> NameParts | None:
    """The name as both models group it, or None for the reverse look-up of an address."""
    if name.endswith((".in-addr.arpa", ".ip6.arpa")) and len(name) <= _MAX_REVERSE_NAME:
        return None
    parts = split_name(name)
    if not parts.is_listed and (len(parts.domain) > _MAX_PLAIN_DOMAIN or not name.rpartition(".")[2].isalpha()):
        return NameParts(subdomain=name, domain=NO_DOMAIN, is_listed=False, is_private=False)
    if parts.subdomain and not parts.is_private and name_text.is_dynamic_dns(parts.domain):
        # Not every such service is on the public suffix list, but its customers are as unrelated as any.
        subdomain, _, customer = parts.subdomain.rpartition(".")
        return NameParts(subdomain, f"{customer}.{parts.domain}", is_listed=True, is_private=True)
    return parts


def question_domain(name: str) -> str:
    parts = question_parts(name)
    return parts.domain if parts else NO_DOMAIN


class _SubdomainText(NamedTuple):
    length: int
    longest_label: int
    labels: int
    surprise: float
    digit_share: float
    hex_share: float
    hyphens: int
    odd_characters: bool
    holds_address: bool
    holds_domain: bool
    service_label: bool


TUNNEL_NAMES = (
    *("names", "log_gap", *_SubdomainText._fields, "new_characters", "length_change", "repeats"),
    *("address_type", "text_type", "host_type", "zone_type", "no_such_domain"),
    *("popular_domain", "reputation_service", "listed_suffix", "no_domain"),
)


def _count_digits(text: str) -> int:
    encoded = text.encode("ascii", "ignore")
    return len(encoded) - len(encoded.translate(None, _DIGITS))


@lru_cache(maxsize=1024)
def _subdomain_text(subdomain: str) -> _SubdomainText:
    labels = subdomain.split(".")
    longest = max(labels, key=len)
    hyphens = subdomain.count("-")
    return _SubdomainText(
        length=len(subdomain),
        longest_label=len(longest),
        labels=len(labels),
        surprise=name_text.surprise(longest),
        digit_share=_count_digits(subdomain) / len(subdomain),
        hex_share=sum(map(len, _HEX_RUN.findall(subdomain))) / len(subdomain),
        hyphens=min(hyphens, 8),
        odd_characters=_ODD_CHARACTER.search(subdomain) is not None,
        holds_address=len(labels) + hyphens >= _ADDRESS_PARTS and _ADDRESS.search(subdomain) is not None,
        holds_domain=len(labels) > 1 and _EMBEDDED_DOMAIN.search(subdomain) is not None,
        service_label="_" in subdomain and any(label.startswith("_") for label in labels[:3]),
    )


class Subdomains(Struct, array_like=True, gc=False):
    """What one client has asked under one domain."""

    averages: Averages = field(default_factory=Averages)
    marks: bytes = b""  # A short hash of each of the latest different names.
    previous: str = ""
    repeats: int = 0  # Questions since the last new name.

    def add(self, lookup: Lookup, subdomain: str) -> bool:
        """Whether the name was new, and went into the averages."""
        mark = zlib.crc32(subdomain.encode("utf-8", "replace")).to_bytes(4)[:_MARK_BYTES]
        if mark in self.marks:
            self.repeats += 1
            return False
        self.marks = (mark + self.marks)[: _MARK_BYTES * _REMEMBERED_NAMES]
        if len(self.marks) <= _MARK_BYTES * UNCOUNTED_NAMES:
            return False
        self.averages.expire(lookup.time)
        earlier_labels = self.previous.split(".")
        values = (
            *_subdomain_text(subdomain),
            sum(len(label) for label in subdomain.split(".") if label not in earlier_labels),
            abs(len(subdomain) - len(self.previous)) if self.previous else 0,
            min(self.repeats, 8),
            lookup.query_type in _ADDRESS_TYPES,
            lookup.query_type in _TEXT_TYPES,
            lookup.query_type in _HOST_TYPES,
            lookup.query_type in _ZONE_TYPES,
            lookup.response_code == NO_SUCH_DOMAIN,
        )
        self.averages.add(lookup.time, values)
        self.previous = subdomain
        self.repeats = 0
        return True

    def row(self, parts: NameParts) -> list[float]:
        """A value for each of TUNNEL_NAMES."""
        return [
            *self.averages.row(),
            name_text.is_popular(parts.domain),
            parts.domain in _REPUTATION_SERVICES,
            parts.is_listed,
            parts.domain == NO_DOMAIN,
        ]


GENERATED_NAMES = (
    *("domains", "log_gap", "length", "surprise", "digit_share", "hyphen", "bare", "popular_domain"),
    *("private_suffix", "no_such_domain", "address_type", "length_change", "same_suffix", "same_start"),
    "other_domains",
)


def is_suspect(lookup: Lookup, parts: NameParts, is_new: bool = True) -> bool:
    """Whether a domain that anybody could register might have come from a generator."""
    if lookup.response_code == NO_SUCH_DOMAIN:
        return True
    if not is_new or parts.subdomain not in ("", "www"):
        return False
    if parts.is_private and not name_text.is_dynamic_dns(parts.domain):
        return False
    label = parts.domain.partition(".")[0]
    if len(label) < _MIN_RANDOM_LENGTH or label.startswith("xn--"):
        return False
    return name_text.surprise(label) >= RANDOM_SURPRISE


class Suspects(Struct, array_like=True, gc=False):
    """One client's suspect domains."""

    averages: Averages = field(default_factory=Averages)
    previous: str = ""
    other_domains: int = 0  # New domains that were not suspect, since the last that was.

    def add(self, lookup: Lookup, parts: NameParts) -> None:
        self.averages.expire(lookup.time)
        label, _, suffix = parts.domain.partition(".")
        earlier_label, _, earlier_suffix = (self.previous or parts.domain).partition(".")
        values = (
            len(label),
            name_text.surprise(label),
            _count_digits(label) / max(len(label), 1),
            "-" in label,
            parts.subdomain in ("", "www"),
            name_text.is_popular(parts.domain),
            parts.is_private,
            lookup.response_code == NO_SUCH_DOMAIN,
            lookup.query_type in _ADDRESS_TYPES,
            abs(len(label) - len(earlier_label)),
            suffix == earlier_suffix,
            label[:4] == earlier_label[:4],
            math.log1p(self.other_domains),
        )
        self.averages.add(lookup.time, values)
        self.previous = parts.domain
        self.other_domains = 0

    def row(self) -> list[float]:
        """A value for each of GENERATED_NAMES."""
        return self.averages.row()
