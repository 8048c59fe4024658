"""A client's questions under one domain: tunnels, and the harmless services that also use many odd names."""

from collections.abc import Callable, Iterator
from textwrap import wrap

import numpy as np

from edgeids_models.features import lookups
from edgeids_models.features.matrix import Features
from edgeids_streams.records.names import NO_SUCH_DOMAIN, Lookup
from edgeids_trainer.datasets.generators.draws import BASE32, BASE36, HEX, LETTERS, Draws
from edgeids_trainer.datasets.generators.tunnel_questions import (
    AAAA,
    CNAME,
    HTTPS,
    MX,
    PTR,
    SRV,
    TXT,
    A,
    Stream,
    counting_tunnel,
    download,
    exfiltration,
    interactive_tunnel,
)

_MAX_SUBDOMAIN = 235
_MEASURED = 2 * lookups.AVERAGED
_CHECKPOINT_SHARE = 0.5


def _local_domain(draws: Draws) -> str:
    return f"{draws.label()[:12]}.{draws.choice(['lan', 'local', 'internal'])}"


def _web_stream(draws: Draws, subdomain: Callable[[int], str], popular_share: float, most: int) -> Stream:
    """A person's pace: a page can ask for a dozen names in a moment, but not for hundreds."""
    questions = int(draws.log_uniform(8, most))
    gap = draws.log_uniform(max(questions / 30, 0.02) if questions > 24 else 0.02, 3000)
    types = draws.choice([(A,), (A,), (A, AAAA, HTTPS)])
    return Stream(
        draws.company_domain(popular_share), subdomain, gap, questions, types, 0, draws.choice([0, 0, 1, 2, 6])
    )


def named_hosts(draws: Draws) -> Stream:
    """A large site's services, a company's own hosts, or a blog host's tenants. A monitor may ask for all at once."""
    tenants = draws.chance(0.25)
    stream = _web_stream(draws, lambda _: draws.label() if tenants else draws.host(), 0.5, 520)
    stream.missing_share = draws.choice([0, 0, 0.3, 1])
    if draws.chance(0.3):
        stream.gap = draws.log_uniform(0.005, 2)
        stream.types = draws.choice([(A,), (A, CNAME, MX, TXT)])
    if draws.chance(0.15):
        stream.domain = _local_domain(draws)
    return stream


def cache_nodes(draws: Draws) -> Stream:
    """A CDN's servers, named by number, place or address."""
    word = draws.choice(["rr", "ipv4-c", "e", "a", "scontent-", "video-edge-", "srv", "ec2-", "s", ""])
    tail = draws.choice(["", "", f".{draws.host()}"])
    shapes: list[Callable[[int], str]] = [
        lambda _: f"{word}{draws.randrange(3000)}{tail}",
        lambda _: f"{word}{draws.randrange(9)}---sn-{draws.text(BASE36, 8)}",
        lambda _: f"{word}{draws.randrange(300):03}-{draws.text(LETTERS, 3)}00{draws.randrange(9)}-ix.1.oca",
        lambda _: f"{word}{draws.text(HEX, 6)}.{draws.text(LETTERS, 3)}0{draws.randrange(9)}{tail}",
        lambda _: f"{word}{draws.address('-')}{tail}",
        lambda _: f"{draws.address('-')}.{draws.text(HEX, 32)}",
        lambda _: f"{draws.randrange(10**8)}{tail}",
    ]
    stream = _web_stream(draws, draws.choice(shapes), 0.7, 520)
    if draws.chance(0.2):  # A VPN client or a game tries every server.
        stream.gap = draws.log_uniform(0.01, 2)
        stream.questions = min(stream.questions, 130)
    return stream


def hashed_names(draws: Draws) -> Stream:
    """Sandboxes for adverts, measurements of resolvers and tenants' endpoints: a new hash each time."""
    alphabet = draws.choice([HEX, HEX, BASE32, BASE36])
    length = draws.choice([8, 10, 12, 14, 16, 20, 26, 32, 32, 32, 40]) if draws.chance(0.96) else draws.randint(41, 63)
    head = draws.choice(["", "", "", f"{draws.choice(draws.words)}-", f"p{draws.randrange(9)}-"])
    tail = draws.choice(["", f".{draws.host()}", f".{draws.host()}", f"-{draws.host()}.{draws.host()}"])
    shapes: list[Callable[[int], str]] = [
        lambda _: f"{head}{draws.text(alphabet, length)}{tail}",
        lambda _: f"{head}{draws.text(alphabet, length)}{tail}",
        lambda _: f"{draws.uuid()}{tail}",
        lambda _: f"{head}{draws.text(BASE32, 13)}-{draws.text(BASE32, 16)}-{draws.randrange(10**6)}-i1{tail}",
    ]
    shape = draws.choice(shapes)
    plain_share = draws.choice([0, 0, 0.3, 0.6])
    stream = _web_stream(draws, lambda number: draws.host() if draws.chance(plain_share) else shape(number), 0.6, 300)
    stream.missing_share = float(draws.chance(0.1))  # A resolver that blocks adverts.
    if length > 40:
        stream.domain = draws.company_domain(0.95)
        stream.questions = min(stream.questions, 30)
    elif draws.chance(0.06):  # Containers, named by their ids.
        stream.domain = _local_domain(draws)
    elif draws.chance(0.08):  # A test of which resolvers a client uses: one quick round.
        stream.questions = draws.randint(12, 60)
        stream.gap = draws.log_uniform(0.02, 1)
    return stream


def block_list(draws: Draws) -> Stream:
    """A mail server or a firewall asks about addresses, domains and hashes, as fast as mail arrives."""
    zone = draws.choice(
        ["", ".zen", ".bl", ".dnsbl", ".multi", f".{draws.host()}", f".{draws.text(BASE32, 26)}.zen.dq"]
    )
    shapes: list[Callable[[int], str]] = [
        lambda _: draws.address() + zone,
        lambda _: (draws.address() if draws.chance(0.8) else ".".join(draws.text(HEX, 32))) + zone,
        lambda _: draws.company_domain(0.5) + zone,
        lambda _: (draws.address() if draws.chance(0.5) else draws.company_domain(0.5)) + zone,
    ]
    types = draws.choice([(A,), (A,), (TXT,), (A, TXT)])
    gap = draws.log_uniform(0.02, 600)
    return Stream(draws.company_domain(0.3), draws.choice(shapes), gap, 520, types, draws.choice([0, 0.5, 0.95, 1]))


def reputation(draws: Draws) -> Stream:
    """A virus scanner sends hashes of files and of addresses to its maker."""
    stream = exfiltration(draws) if draws.chance(0.7) else counting_tunnel(draws)
    stream.domain = draws.choice(["mcafee.com", "sophosxl.net", "e5.sk", "cymru.com", "trendmicro.com"])
    return stream


def search_suffix(draws: Draws) -> Stream:
    """A client tries names with its network's domain appended: real ones, and a browser's random probes."""
    probe_share = draws.choice([0, 0.3, 1])

    def subdomain(_: int) -> str:
        if draws.chance(probe_share):
            return draws.text(LETTERS, draws.randint(7, 15))
        return f"{draws.host()}.{draws.company_domain(0.7)}" if draws.chance(0.85) else draws.cloud_name()

    stream = _web_stream(draws, subdomain, 0.2, 520)
    stream.missing_share = draws.choice([1, 1, 1, 0])
    stream.gap = draws.log_uniform(0.5 if probe_share == 1 else 0.05, 600)
    if draws.chance(0.3):
        stream.domain = _local_domain(draws)
    return stream


def stray_names(draws: Draws) -> Stream:
    """Questions under no domain: hosts' short names, addresses, pasted text, and the random names of video calls."""
    prefix = draws.choice(["pc", "pc-", "cam", "ws-", f"{draws.choice(draws.words)}-"])
    shapes: list[Callable[[int], str]] = [
        lambda _: f"{prefix}{draws.randrange(1000):02}",
        lambda _: f"{draws.choice(['desktop', 'android', 'esp'])}-{draws.text(HEX, draws.choice([6, 7, 16]))}",
        lambda _: draws.text(HEX, 12),
        lambda _: draws.address(),
        lambda _: f"{draws.uuid()}.local",
        lambda _: f"{draws.host()}.{draws.company_domain(0.5)}{draws.choice([':443', ':8080', '/', ','])}",
    ]
    mixed = draws.sample(shapes, draws.choice([1, 1, 2, 4]))
    types = draws.choice([(A,), (A,), (A, AAAA)])
    gap = draws.log_uniform(0.005, 1000)
    missing_share = draws.choice([1, 1, 0.5, 0])
    return Stream(lookups.NO_DOMAIN, lambda number: draws.choice(mixed)(number), gap, 520, types, missing_share)


def service_records(draws: Draws) -> Stream:
    """A Windows domain's controllers, service discovery, and mail's keys and policies."""
    sites = ["", ".default-first-site-name._sites", f".{draws.uuid()}.domains", f".{draws.host()}._sites"]
    shapes: list[Callable[[int], str]] = [
        lambda _: f"_{draws.choice(draws.words)}._tcp{draws.choice(sites)}{draws.choice(['', '.dc._msdcs'])}",
        lambda _: f"{draws.uuid()}._msdcs" if draws.chance(0.5) else f"desktop-{draws.text(BASE36, 7)}",
        lambda _: f"{draws.text(BASE32, draws.choice([4, 8, 32]))}._domainkey",
        lambda _: f"_{draws.choice(['spf', 'dmarc', 'netblocks'])}.{draws.host()}",
        lambda _: "-".join(wrap(draws.text(HEX, 12), 4)) + f"._{draws.choice(draws.words)}._tcp",
    ]
    types = draws.choice([(SRV,), (SRV, A), (TXT,), (PTR, SRV, TXT), (CNAME, A)])
    questions = int(draws.log_uniform(8, 100))
    gap = draws.log_uniform(0.01, 1000)
    return Stream(draws.company_domain(0.2), draws.choice(shapes), gap, questions, types, draws.random(), 2)


Family = Callable[[Draws], Stream]
HARMLESS: dict[Family, float] = {
    named_hosts: 18,
    cache_nodes: 14,
    hashed_names: 26,
    block_list: 7,
    reputation: 3,
    search_suffix: 7,
    service_records: 7,
    stray_names: 4,
}
HOSTILE: dict[Family, float] = {interactive_tunnel: 5, counting_tunnel: 4, exfiltration: 6, download: 0.5}


def questions(draws: Draws, stream: Stream, start: float = 0.0) -> Iterator[Lookup]:
    sees_answers = draws.chance(0.85)
    irregularity = draws.uniform(0.05, 1.8)
    time = start
    for number in range(stream.questions):
        time += stream.gap * draws.lognormvariate(0, irregularity)
        name = f"{stream.subdomain(number)[-_MAX_SUBDOMAIN:]}.{stream.domain}".strip(".")
        code = NO_SUCH_DOMAIN if draws.chance(stream.missing_share) else 0
        lookup = Lookup(
            time=time,
            client=b"",
            resolver=b"",
            name=name,
            query_type=draws.choice(stream.types),
            response_code=code if sees_answers else None,
        )
        yield from [lookup] * (1 + stream.repeats)


def generate(draws: Draws, count: int) -> tuple[Features, np.ndarray, np.ndarray]:
    """The rows of so many streams, with each row's class and stream."""
    rows = []
    labels = []
    groups = []
    for number in range(count):
        family = draws.weighted(HARMLESS | HOSTILE)
        stream = family(draws)
        # Averages change little after the first names, so a long stream is cut short and its count is set.
        reached = [checkpoint for checkpoint in lookups.CHECKPOINTS if checkpoint <= stream.questions]
        stream.questions = min(stream.questions, _MEASURED) + lookups.UNCOUNTED_NAMES
        parts = lookups.split_name(stream.domain)
        trail = lookups.Subdomains()
        for lookup in questions(draws, stream):
            subdomain = lookup.name.removesuffix(f".{stream.domain}") if stream.domain else lookup.name
            if not (trail.add(lookup, subdomain) and trail.averages.is_due):
                continue
            names = trail.averages.count
            for checkpoint in [later for later in reached if later >= names] if names == _MEASURED else [names]:
                if draws.chance(_CHECKPOINT_SHARE):
                    rows.append([checkpoint, *trail.row(parts)[1:]])
                    labels.append(int(family in HOSTILE))
                    groups.append(number)
    return Features(lookups.TUNNEL_NAMES, np.array(rows, np.float32).T), np.array(labels), np.array(groups)
