"""A client's suspect domains: those of domain generators, and the dead or odd ones that harmless clients ask for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgeids_models.features import lookups
from edgeids_models.features.matrix import Features
from edgeids_streams.records.domains import split_name
from edgeids_streams.records.names import NO_SUCH_DOMAIN, Lookup
from edgeids_trainer.datasets.generators.draws import BASE36, CHEAP_SUFFIXES, HEX, LETTERS, Draws
from edgeids_trainer.datasets.generators.tunnel_questions import MX, TXT, A

_VOWELS = "aeiouy"
_CONSONANTS = "bcdfghjklmnpqrstvwxz"
_CHECKPOINT_SHARE = 0.5
_MAX_TRIES = 400


@dataclass
class Stream:
    name: Callable[[], str]
    gap: float
    domains: int
    others: float  # How many other new domains the client asks for, for each of these.
    missing_share: float = 1.0
    types: tuple[int, ...] = (A,)


def _generator(draws: Draws, label: Callable[[], str]) -> Stream:
    known = ["com", "com", "com", "net", "net", "org", "eu", "co.uk", *CHEAP_SUFFIXES]
    suffixes = draws.sample(known, draws.choice([1, 1, 1, 2, 3, 5, 12]))
    if draws.chance(0.14):
        free = ["ddns.net", "duckdns.org", "dyndns.org", "hopto.org"][: draws.randint(1, 4)]
        suffixes = free + suffixes[: draws.choice([0, 2, 4])]
    head = "www." if draws.chance(0.05) else ""
    every_suffix = draws.chance(0.15)  # It tries one label under each suffix in turn.
    waiting: list[str] = []

    def name() -> str:
        if not waiting:
            chosen = label()
            waiting.extend(
                f"{head}{chosen}.{suffix}" for suffix in (suffixes if every_suffix else [draws.choice(suffixes)])
            )
        return waiting.pop()

    gap = draws.log_uniform(0.005, 20) if draws.chance(0.8) else draws.log_uniform(20, 1200)
    others = min(gap * draws.log_uniform(0.001, 0.3), 10) if draws.chance(0.4) else 0
    return Stream(name, gap, int(draws.log_uniform(20, 2000)), others)


def _length(draws: Draws, shortest: int, longest: int) -> Callable[[], int]:
    low = draws.randint(shortest, longest)
    high = low + draws.choice([0, 0, 2, 4, 8, 14])
    return lambda: draws.randint(low, high)


def random_characters(draws: Draws) -> Stream:
    alphabet = draws.choice(
        [LETTERS, LETTERS, LETTERS, LETTERS[:-1], BASE36, BASE36, HEX, "".join(draws.sample(LETTERS, 12))]
    )
    length = _length(draws, 5, 18) if draws.chance(0.8) else _length(draws, 18, 40)
    fixed = draws.choice(draws.words) if draws.chance(0.12) else ""
    in_front = draws.chance(0.5)

    def label() -> str:
        text = draws.text(alphabet, length())
        return fixed + text if in_front else text + fixed

    stream = _generator(draws, label)
    if draws.chance(0.2):  # A sinkhole or a sandbox answers everything, or the answers are not logged.
        stream.missing_share = 0
    return stream


def pronounceable(draws: Draws) -> Stream:
    length = _length(draws, 6, 14)
    slip = draws.choice([0, 0.1, 0.3])

    def label() -> str:
        letters = [_VOWELS if position % 2 != draws.chance(slip) else _CONSONANTS for position in range(length())]
        return "".join(map(draws.choice, letters))

    return _generator(draws, label)


def word_list(draws: Draws) -> Stream:
    words = draws.sample(draws.words, min(int(draws.log_uniform(30, 1000)), len(draws.words)))
    fewest = draws.choice([2, 2, 2, 3, 4])
    most = fewest + draws.choice([0, 0, 1])
    separators = draws.choice([[""], [""], [""], ["-"], ["", "-"]])
    return _generator(draws, lambda: draws.choice(separators).join(draws.sample(words, draws.randint(fewest, most))))


def dead_links(draws: Draws) -> Stream:
    """Typing mistakes, and pages that still load from domains that have expired."""

    def name() -> str:
        domain = draws.attacker_domain() if draws.chance(0.3) else draws.choice(draws.ordinary)
        return draws.choice(["", "www.", f"{draws.host()}."]) + domain

    gap = draws.log_uniform(5, 5000)
    return Stream(name, gap, int(draws.log_uniform(8, 100)), draws.log_uniform(2, 200), draws.choice([1, 1, 0.5]))


def blocked(draws: Draws) -> Stream:
    """A resolver that says of adverts, or of everything while its uplink is down, that they do not exist."""
    popular_share = draws.uniform(0.25, 0.9)
    bare_share = draws.uniform(0, 0.4)

    def name() -> str:
        if draws.chance(0.1):
            return draws.cloud_name()
        return ("" if draws.chance(bare_share) else f"{draws.host()}.") + draws.company_domain(popular_share)

    others = 0 if draws.chance(0.5) else draws.log_uniform(0.3, 10)
    return Stream(name, draws.log_uniform(0.02, 600), int(draws.log_uniform(8, 520)), others)


def trackers(draws: Draws) -> Stream:
    """A torrent's list of trackers, of which many are long gone."""

    def name() -> str:
        return draws.choice(["tracker.", "tracker.", "open.", "bt.", "", "www."]) + draws.attacker_domain()

    return Stream(name, draws.log_uniform(0.005, 10), int(draws.log_uniform(8, 100)), draws.log_uniform(0.5, 5))


def crawler(draws: Draws) -> Stream:
    """A link checker, a firewall that resolves its lists, or a mail server that checks senders."""
    odd_share = draws.choice([0, 0.2, 0.6, 1])

    def name() -> str:
        if draws.chance(odd_share):
            return f"{draws.text(BASE36, draws.randint(4, 13))}.{draws.choice(['com', 'com', 'cn', *CHEAP_SUFFIXES])}"
        return draws.choice(draws.ordinary)

    names = [name() for _ in range(_MAX_TRIES)]
    if draws.chance(0.3):
        names.sort()
    types = draws.choice([(A,), (A,), (MX, TXT, A)])
    others = draws.log_uniform(1 if odd_share < 0.5 else 4, 100)
    return Stream(names.pop, draws.log_uniform(0.02, 600), 520, others, draws.choice([0, 0.2, 0.6, 1]), types)


Family = Callable[[Draws], Stream]
HARMLESS: dict[Family, float] = {dead_links: 20, blocked: 25, trackers: 10, crawler: 15}
HOSTILE: dict[Family, float] = {random_characters: 12, pronounceable: 4, word_list: 6}


def generate(draws: Draws, count: int) -> tuple[Features, np.ndarray, np.ndarray]:
    """The rows of so many clients, with each row's class and client."""
    rows = []
    labels = []
    groups = []
    for number in range(count):
        family = draws.weighted(HARMLESS | HOSTILE)
        for row in _rows(draws, family(draws)):
            if draws.chance(_CHECKPOINT_SHARE):
                rows.append(row)
                labels.append(int(family in HOSTILE))
                groups.append(number)
    return Features(lookups.GENERATED_NAMES, np.array(rows, np.float32).T), np.array(labels), np.array(groups)


def _rows(draws: Draws, stream: Stream) -> list[list[float]]:
    """Averages change little after the first domains, so a long stream is cut short and its count is set."""
    suspects = lookups.Suspects()
    irregularity = draws.uniform(0.05, 1.8)
    rows = []
    time = 0.0
    for _ in range(_MAX_TRIES):
        time += stream.gap * draws.lognormvariate(0, irregularity)
        code = NO_SUCH_DOMAIN if draws.chance(stream.missing_share) else 0
        query_type = draws.choice(stream.types)
        lookup = Lookup(
            time=time, client=b"", resolver=b"", name=stream.name(), query_type=query_type, response_code=code
        )
        parts = split_name(lookup.name)
        if not lookups.is_suspect(lookup, parts):
            suspects.other_domains += 1
            continue
        suspects.other_domains += int(draws.expovariate(1) * stream.others + draws.random())
        suspects.add(lookup, parts)
        if suspects.averages.is_due:
            rows.append(suspects.row())
        if suspects.averages.count == min(stream.domains, 2 * lookups.AVERAGED):
            later = [point for point in lookups.CHECKPOINTS if suspects.averages.count < point <= stream.domains]
            return rows + [[checkpoint, *suspects.row()[1:]] for checkpoint in later]
    return rows
