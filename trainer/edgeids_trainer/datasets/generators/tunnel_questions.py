"""The questions that DNS tunnels ask."""

import string
from collections.abc import Callable
from dataclasses import dataclass

from edgeids_models.features import lookups
from edgeids_trainer.datasets.generators.draws import BASE32, BASE36, HEX, LETTERS, Draws

A, CNAME, NULL, PTR, MX, TXT, KEY, AAAA, SRV, HTTPS, PRIVATE = 1, 5, 10, 12, 15, 16, 25, 28, 33, 65, 65399
_BASE64 = LETTERS * 2 + string.digits  # As it reads in lower case.
_BASE128 = _BASE64 + "àáâãäåæçèéêëìíîïðñòóôõöøùúûüý" * 2
_ESCAPED = _BASE64 + "\\" * 25 + "x" * 12 + HEX * 2  # Logs write an odd byte as a backslash and digits.


@dataclass
class Stream:
    domain: str
    subdomain: Callable[[int], str]  # Of the question with this number.
    gap: float
    questions: int
    types: tuple[int, ...] = (A,)
    missing_share: float = 0.0  # Of the names, how many do not exist.
    repeats: int = 0  # How often each name is asked for again.


def _tunnel_domain(draws: Draws) -> str:
    """A tunnel straight to its server can use any name, or none."""
    made_up = f"{draws.label()[:12]}.{draws.choice(['lan', 'local', 'test'])}"
    owned = draws.attacker_domain()
    return draws.weighted({owned: 78, draws.dynamic_name(): 5, draws.choice(draws.popular): 10, made_up: 7})


def _zone(draws: Draws) -> str:
    return draws.choice(["", "", f".{draws.text(LETTERS, draws.randint(1, 3))}", f".{draws.host()}"])


def _encoded(draws: Draws, alphabet: str, length: int, label_length: int) -> str:
    text = draws.text(alphabet, length)
    return ".".join(text[start : start + label_length] for start in range(0, length, label_length))


def interactive_tunnel(draws: Draws) -> Stream:
    """As iodine, dnscat2 and dns2tcp work: short polls while there is nothing to send, and full names when there is."""
    alphabet = draws.choice([HEX, HEX, BASE32, BASE32, _BASE64 + "+/", _BASE64 + "-_", _BASE128, _ESCAPED])
    session = draws.text(alphabet, draws.randint(0, 6))
    poll_length = draws.randint(4, 34 if alphabet == HEX else 14)
    full_length = draws.randint(40, 220)
    label_length = draws.randint(48, 63)
    data_share = draws.choice([0, 0.02, 0.1, 0.3, 0.7, 1])
    zone = _zone(draws)
    domain = _tunnel_domain(draws)
    if draws.chance(0.07):
        session = f"{draws.choice(draws.words)}."
        alphabet, zone, domain = HEX, "", lookups.NO_DOMAIN
        poll_length = draws.randint(18, 34)

    def subdomain(_: int) -> str:
        length = poll_length
        if draws.chance(data_share):
            length = full_length if draws.chance(0.6) else draws.randint(poll_length, full_length)
        return session + _encoded(draws, alphabet, length, label_length) + zone

    types = draws.choice([(TXT,), (TXT,), (NULL,), (CNAME,), (MX,), (SRV,), (KEY,), (PRIVATE,), (TXT, CNAME, MX), (A,)])
    return Stream(domain, subdomain, draws.log_uniform(0.005, 10), 520, types, repeats=draws.choice([0, 0, 0, 0, 1]))


def counting_tunnel(draws: Draws) -> Stream:
    """Counters, nonces and a session's id in labels of their own, as frameworks' DNS channels and scripts have."""
    alphabet = draws.choice([HEX, HEX, string.digits, BASE32, BASE36, LETTERS])
    session = draws.choice(["", "id-", "s"]) + draws.text(alphabet, draws.randint(3, 10))
    verb = draws.choice(["", "", "api.", "www.", "post.", "cdn.", f"{draws.choice(draws.words)}."])
    tail = draws.choice(["", f".{draws.choice(draws.words)}"]) + _zone(draws)
    first = int(draws.log_uniform(1, 1e7))
    separator = draws.choice(["-", ".", ""])
    nonce_length = draws.randint(3, 9)
    has_counter = draws.chance(0.7)
    data_length = draws.randint(20, 170)
    data_share = draws.choice([0, 0, 0.1, 0.5, 1])

    def subdomain(number: int) -> str:
        data = _encoded(draws, alphabet, data_length, 56) + "." if draws.chance(data_share) else ""
        position = f"{first + number}{separator}" if has_counter else ""
        return f"{verb}{data}{position}{draws.text(alphabet, nonce_length)}.{session}{tail}"

    types = draws.choice([(TXT,), (TXT,), (A,), (AAAA,), (A, TXT), (TXT, TXT, TXT, A), (CNAME,)])
    return Stream(_tunnel_domain(draws), subdomain, draws.log_uniform(0.01, 20), 520, types)


def exfiltration(draws: Draws) -> Stream:
    """A file sent in pieces, quickly or over hours, often with no server that answers."""
    alphabet = draws.choice([HEX, HEX, "6" * 5 + "7" * 3 + "2" + HEX, BASE32, _BASE64 + "-_", _BASE64 + "+/=", LETTERS])
    length = int(draws.log_uniform(14, 220))
    label_length = draws.choice([63, 63, 60, 32, 30, 16, 8])
    numbered = draws.chance(0.5)
    file_name = f".{draws.choice(draws.words)}.{draws.text(LETTERS, 3)}" if draws.chance(0.15) else ""
    tail = draws.choice(["", "", "", "-"]) + file_name + _zone(draws)

    def subdomain(number: int) -> str:
        return (f"{number}." if numbered else "") + _encoded(draws, alphabet, length, label_length) + tail

    gap = draws.log_uniform(0.01, 5) if draws.chance(0.6) else draws.log_uniform(5, 1800)
    types = draws.choice([(A,), (A,), (A,), (AAAA,), (TXT,)])
    questions = int(draws.log_uniform(30, 520))
    return Stream(
        _tunnel_domain(draws), subdomain, gap, questions, types, draws.choice([0, 0, 1]), draws.choice([0, 1])
    )


def download(draws: Draws) -> Stream:
    """A stager fetches a program from numbered TXT records."""
    word = draws.choice(["", "", draws.text(LETTERS, 1), draws.choice(draws.words)])
    tail = draws.choice(["", f".{draws.choice(draws.words)}.{draws.randrange(10**7)}"]) + _zone(draws)
    questions = int(draws.log_uniform(30, 520))
    gap = draws.log_uniform(0.01, 3)
    return Stream(_tunnel_domain(draws), lambda number: f"{word}{number}{tail}", gap, questions, (TXT,))
