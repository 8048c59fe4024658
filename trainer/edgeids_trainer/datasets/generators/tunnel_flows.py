"""The totals of DNS and ICMP flows: tunnels, and the resolvers and pings that are most like them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgeids_models.features import tunnels
from edgeids_models.features.matrix import Features
from edgeids_models.features.tunnels import MIN_ECHO_BYTES, MIN_PACKETS, MIN_QUESTION_BYTES, Totals
from edgeids_trainer.datasets.generators.draws import Draws

_HARMLESS, _DNS_TUNNEL, _ICMP_TUNNEL = range(3)
_PING_SIZES = (28, 29, 32, 36, 40, 60, 60, 64, 84, 84, 84, 92, 100, 128, 228, 528, 1028, 1428, 1500)


@dataclass
class Exchange:
    """Sizes are means. One that is a whole number is that of every packet."""

    icmp: bool
    request_size: float
    reply_size: float
    rate: float  # Requests a second.
    replies_per_request: float = 1.0
    most_packets: int = 100_000


def _answered(draws: Draws) -> float:
    return draws.choice([1, 1, 1, draws.uniform(0.85, 1), draws.random(), 0])


def forwarder(draws: Draws) -> Exchange:
    """A resolver or a device that asks everything from one port. With DNSSEC, the answers are large."""
    question = draws.uniform(55, 85) + draws.choice([0, 0, 11, 23, 34])
    if draws.chance(0.4):
        question = round(question)
    answer = question + draws.weighted({0: 1, 16: 2, draws.uniform(16, 170): 8, draws.uniform(170, 500): 0.25})
    rate = draws.log_uniform(0.015, 1) if draws.chance(0.85) else draws.log_uniform(1, 100)
    return Exchange(False, question, answer, rate, _answered(draws))


def long_questions(draws: Draws) -> Exchange:
    """Service records, reverse look-ups of IPv6, dynamic updates and hashed names: long, and now and then."""
    question = draws.uniform(110, 165) if draws.chance(0.85) else draws.uniform(165, 400)
    if draws.chance(0.4):  # One name, again and again.
        question = round(question)
        return Exchange(
            False, question, question + draws.randint(0, 200), draws.log_uniform(0.003, 10), _answered(draws)
        )
    burst = draws.chance(0.25)
    rate = draws.log_uniform(0.1, 20) if burst else draws.log_uniform(0.002, 0.1)
    return Exchange(False, question, question + draws.uniform(0, 250), rate, _answered(draws), 70 if burst else 3000)


def ping(draws: Draws) -> Exchange:
    """Some servers cut a large reply short, and some exporters count Ethernet's padding on one side."""
    size = draws.choice(_PING_SIZES) if draws.chance(0.8) else draws.randint(28, 1500)
    reply = draws.weighted({size: 9, min(size, 96): 1}) if size > 46 else draws.choice([size, 46])
    return Exchange(True, size, reply, draws.log_uniform(0.01, 200), _answered(draws))


def mixed_pings(draws: Draws) -> Exchange:
    """Two programs that ping one host, or a search for the path's largest packet. Replies mirror requests."""
    searching = draws.chance(0.25)
    size = draws.uniform(300, 1450) if searching else draws.uniform(40, 110)
    answered = _answered(draws)
    reply = size if answered == 1 else size * draws.uniform(0.8 if searching else 0.97, 1.03)
    return Exchange(True, size, reply, draws.log_uniform(0.02, 10), answered, 120 if searching else 100_000)


def notices(draws: Draws) -> Exchange:
    """Errors, which quote packets of any size, from an exporter that gives no ICMP type. Pings may be mixed in."""
    if draws.chance(0.6):
        return Exchange(True, draws.uniform(56, 576), 0, draws.log_uniform(0.01, 50), 0)
    errors = draws.log_uniform(0.01, 2)
    size = draws.choice([60, 84])
    reply = (size + errors * draws.uniform(56, 160)) / (1 + errors)
    return Exchange(True, size, reply, draws.log_uniform(0.02, 2), 1 + errors)


def dns_tunnel(draws: Draws) -> Exchange:
    """It sends in long questions, or fetches in large answers to short ones."""
    if draws.chance(0.6):
        question = draws.uniform(115, 300)
        answer = question + draws.log_uniform(10, 700)
    else:
        question = draws.uniform(62, 115)
        answer = draws.log_uniform(250, 1200)
    if question > 170 and draws.chance(0.25):
        question = round(question)
    rate = draws.log_uniform(0.5, 200) if draws.chance(0.85) else draws.log_uniform(0.05, 0.5)
    return Exchange(False, question, answer, rate, draws.choice([1, 1, 1, 1, draws.uniform(0.7, 1), 0]))


def icmp_tunnel(draws: Draws) -> Exchange:
    """A shell that polls with empty requests, or packets carried in both directions."""
    rate = draws.log_uniform(0.1, 200)
    if draws.chance(0.35):
        empty = draws.choice([28, 28, 29, 36])
        reply = empty + draws.choice([0, draws.log_uniform(0.01, 5)])
        return Exchange(True, empty + draws.log_uniform(0.3, 30), reply, rate, draws.uniform(0.95, 1))
    request = draws.log_uniform(60, 1300)
    reply = draws.weighted({draws.log_uniform(60, 1300): 6, request * draws.uniform(0.8, 1.25): 3, request: 1})
    # Where the server's kernel answers too, there are more replies than requests.
    return Exchange(True, request, reply, rate, draws.choice([1, draws.uniform(0.6, 1.2), draws.uniform(1, 3)]))


Family = Callable[[Draws], Exchange]
_CLASSES: dict[Family, int] = {dns_tunnel: _DNS_TUNNEL, icmp_tunnel: _ICMP_TUNNEL}
_FAMILIES: dict[Family, float] = {
    forwarder: 25,
    long_questions: 12,
    ping: 22,
    mixed_pings: 8,
    notices: 8,
    dns_tunnel: 12,
    icmp_tunnel: 10,
}


def generate(draws: Draws, count: int) -> tuple[Features, np.ndarray, np.ndarray]:
    """So many rows, with each row's class and number."""
    totals = []
    labels = []
    for _ in range(count):
        family = draws.weighted(_FAMILIES)
        exchange = family(draws)
        requests = round(draws.log_uniform(MIN_PACKETS, min(exchange.most_packets, draws.choice([3000, 100_000]))))
        replies = round(requests * exchange.replies_per_request)
        can_add_up = exchange.request_size >= (MIN_ECHO_BYTES if exchange.icmp else MIN_QUESTION_BYTES)
        many_flows = can_add_up and draws.chance(0.85 if family is long_questions else 0.4)
        flows = requests / draws.choice([1, 1, 2, draws.uniform(1, 10)]) if many_flows else 1
        request_bytes = round(requests * exchange.request_size)
        reply_bytes = round(replies * exchange.reply_size)
        totals.append((exchange.icmp, flows, requests / exchange.rate, requests, replies, request_bytes, reply_bytes))
        labels.append(_CLASSES.get(family, _HARMLESS))
    return tunnels.describe(Totals(*np.array(totals).T)), np.array(labels), np.arange(count)
