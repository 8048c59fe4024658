"""A client's TCP connections to one service, as harmless programs and as implants make them.

A harmless poller and an implant can make the very same connections. The weights here say how often each does
what, so the model's score is the chance of an implant among conversations that look alike.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgeids_models.features.beacons import CHECKPOINTS, MIN_HELD_SECONDS, PORT_GROUPS
from edgeids_trainer.datasets.generators.draws import Draws

Place = Literal["outside", "other range", "same range"]
_LONGEST = CHECKPOINTS[-1]
_ROUND_PERIODS = (10, 15, 20, 30, 30, 60, 60, 60, 120, 180, 300, 300, 600, 900, 1800, 3600, 7200)


@dataclass
class Conversation:
    """`held_packets` is set for one long connection. A conversation with no `name` goes to a bare address."""

    gaps: np.ndarray
    sent: np.ndarray
    received: np.ndarray
    duration: np.ndarray
    port: int
    name: str | None
    place: Place = "outside"
    held_packets: int = 0


def _numbers(draws: Draws) -> np.random.Generator:
    return np.random.default_rng(draws.getrandbits(32))


def _port(draws: Draws, **weights: float) -> int:
    group = draws.weighted(weights)
    if group == "any":
        return draws.randint(1024, 65535)
    return draws.randint(1, 1023) if group == "reserved" else draws.choice(PORT_GROUPS[f"port_{group}"])


def _timer(draws: Draws, period: float, jitter: float, count: int = _LONGEST) -> np.ndarray:
    """Gaps of a loop that sleeps, with the delays, missed turns and extra connections that real ones have."""
    rng = _numbers(draws)
    gaps = period * (1 - jitter * rng.random(count)) + rng.exponential(draws.log_uniform(0.002, 0.4), count)
    if draws.chance(0.35):  # It sleeps, or turns to another of the server's addresses.
        gaps *= rng.geometric(draws.uniform(0.5, 0.98), count)
    if draws.chance(0.35):
        extra = rng.random(count) < draws.uniform(0.03, 0.5)
        gaps[extra] = rng.exponential(min(period / 4, draws.log_uniform(0.01, 60)), extra.sum())
    return gaps


def _varied(draws: Draws, usual: float, count: int, spread: float, large_share: float = 0.0) -> np.ndarray:
    rng = _numbers(draws)
    sizes = usual * rng.lognormal(0, spread, count) + rng.choice([0, 0, 0, -12, 12], count)
    large = rng.random(count) < large_share
    return np.maximum(sizes + large * rng.lognormal(8, 2, count), 0)


def _exchange(draws: Draws, gaps: np.ndarray, port: int, name: str | None, *, hostile: bool) -> Conversation:
    """The same small request and answer each time."""
    count = len(gaps)
    sent = draws.log_uniform(60, 1500 if hostile else 4000)
    received = draws.log_uniform(40, 1500 if hostile else 6000)
    encrypted_share = {443: 0.8 if hostile else 0.96, 80: 0.0, 8443: 0.9}.get(port, 0.35)
    if draws.chance(encrypted_share):
        sent += draws.uniform(250, 1000)
        # An implant's server often has one self-made certificate, where a vendor's has a chain.
        short_handshake = draws.chance(0.55 if hostile else 0.22)
        received += draws.uniform(140, 1600) if short_handshake else draws.uniform(2500, 6500)
    elif port not in (80, 443) and draws.chance(0.4):
        sent = draws.log_uniform(8, 300)
        received = draws.log_uniform(2, 300)
    if not hostile and draws.chance(0.08):  # It only checks that the port is open.
        sent = received = 0
    spread = draws.log_uniform(0.001, 0.06) if draws.chance(0.85 if hostile else 0.7) else draws.uniform(0.06, 0.6)
    large_share = draws.uniform(0, 0.3) if draws.chance(0.6 if hostile else 0.3) else 0
    seconds = draws.weighted({draws.log_uniform(0.005, 3): 7, draws.uniform(3, 130): 2, float(np.median(gaps)): 1})
    return Conversation(
        gaps=gaps,
        sent=_varied(draws, sent, count, spread, large_share),
        received=_varied(draws, received, count, spread, large_share),
        duration=seconds * _numbers(draws).lognormal(0, 0.1, count),
        port=port,
        name=name,
    )


def _held(draws: Draws, port: int, name: str | None) -> Conversation:
    seconds = draws.log_uniform(MIN_HELD_SECONDS, 400_000)
    packets = int(6 + seconds / draws.log_uniform(0.05, 200))
    payload = packets * draws.log_uniform(0.5, 900)
    sent_share = draws.uniform(0.01, 0.99)
    return Conversation(
        gaps=np.zeros(1),
        sent=np.array([payload * sent_share]),
        received=np.array([payload * (1 - sent_share)]),
        duration=np.array([seconds]),
        port=port,
        name=name,
        held_packets=packets,
    )


def _vendor_name(draws: Draws, port: int) -> str | None:
    """Some firmware has an address built in, or is given one by a dispatch server. That is rare on the web's ports."""
    unnamed = 1.5 if port in (80, 443) else 8
    kind = draws.weighted({"host": 74, "www": 8, "cloud": 8, "bare": 5, "dynamic": 0.3, "none": unnamed})
    if kind == "host":
        host = "pool" if draws.chance(0.003) else draws.host()
        return f"{host}.{draws.company_domain(0.5)}"
    if kind == "www":
        return f"www.{draws.company_domain(0.5)}"
    if kind == "bare":
        return draws.attacker_domain() if draws.chance(0.08) else draws.company_domain(0.65)  # Somebody's own server.
    return {"cloud": draws.cloud_name(), "dynamic": draws.dynamic_name()}.get(kind)


def _attacker_name(draws: Draws, port: int) -> str | None:
    dynamic = 5 if port in (80, 443) else 28
    kind = draws.weighted({"none": 52, "bare": 19, "host": 14, "dynamic": dynamic, "cloud": 3, "fronted": 2})
    if kind == "host":
        host = "www" if draws.chance(0.25) else draws.host()
        return f"{host}.{draws.attacker_domain()}"
    if kind == "fronted":
        return f"{draws.host()}.{draws.choice(draws.popular)}"
    return {"bare": draws.attacker_domain(), "cloud": draws.cloud_name(), "dynamic": draws.dynamic_name()}.get(kind)


def _pool_name(draws: Draws) -> str:
    word = draws.choice(["pool", "xmr", "stratum", "mining"]) if draws.chance(0.85) else draws.host()
    return f"{word}.{draws.company_domain(0.05)}"


def _vendor_port(draws: Draws) -> int:
    return _port(draws, https=52, http=26, service=12, other_web=5, any=7, reserved=0.15, chat_or_telnet=0.03)


def cloud_polling(draws: Draws) -> Conversation:
    """Telemetry, update checks, connectivity checks and mail clients."""
    port = _vendor_port(draws)
    period = draws.choice(_ROUND_PERIODS) if draws.chance(0.75) else draws.log_uniform(10, 20_000)
    if draws.chance(
        {80: 0.08, 443: 0.003}.get(port, 0.008)
    ):  # Weather stations and power meters report without a rest.
        period = draws.uniform(2, 10)
    jitter = draws.uniform(0.05, 0.6) if draws.chance(0.25) else 0
    return _exchange(draws, _timer(draws, period, jitter), port, _vendor_name(draws, port), hostile=False)


def connectivity_check(draws: Draws) -> Conversation:
    """A device asks a well-known site, often, whether the Internet is there."""
    host = draws.choice(["", "www.", "www.", f"{draws.host()}."])
    gaps = _timer(draws, draws.choice([3, 5, 5, *_ROUND_PERIODS[:12]]), 0)
    port = _port(draws, http=65, https=35)
    return _exchange(draws, gaps, port, host + draws.company_domain(0.85), hostile=False)


def reconnecting(draws: Draws) -> Conversation:
    """A client that its server keeps dropping: it tries again at once for a while, or backs off."""
    port = _port(draws, https=45, service=35, any=12, http=4, other_web=4)
    count = int(draws.log_uniform(6, _LONGEST if port != 443 else 60))
    gaps = _timer(draws, draws.log_uniform(1, 30), draws.choice([0, 0, 0.5]), count)
    if draws.chance(0.5):
        gaps *= np.minimum(draws.uniform(1.3, 2) ** np.arange(count), draws.log_uniform(10, 300))
    return _exchange(draws, gaps, port, _vendor_name(draws, port), hostile=False)


def waiting(draws: Draws) -> Conversation:
    """A device that is being paired or updated asks every few seconds whether it is done, for a few minutes."""
    port = _port(draws, http=55, https=40, other_web=5)
    gaps = _timer(draws, draws.uniform(1, 5), 0, draws.randint(8, 60))
    return _exchange(draws, gaps, port, _vendor_name(draws, port), hostile=False)


def events(draws: Draws) -> Conversation:
    """A sensor or an app that connects when something happens."""
    port = _vendor_port(draws)
    gaps = draws.log_uniform(2, 5000) * _numbers(draws).lognormal(0, draws.uniform(0.7, 2.5), _LONGEST)
    return _exchange(draws, gaps, port, _vendor_name(draws, port), hostile=False)


def browsing(draws: Draws) -> Conversation:
    """Pages, downloads and peers: bursts of connections of all sizes, to any kind of name or to none."""
    rng = _numbers(draws)
    count = int(draws.log_uniform(6, _LONGEST))
    gaps = draws.log_uniform(0.002, 3) * rng.lognormal(0, draws.uniform(0.4, 2), count)
    gaps += (rng.random(count) < draws.uniform(0, 0.6)) * rng.lognormal(draws.uniform(2, 8), 1.5, count)
    port = _port(draws, https=55, http=33, any=7, other_web=2, service=3)
    name = draws.weighted({_vendor_name(draws, port): 6, draws.choice(draws.ordinary): 2, draws.attacker_domain(): 1})
    if draws.chance(0.08 if port in (80, 443) else 0.6):
        name = None
    conversation = _exchange(draws, gaps, port, name, hostile=False)
    if draws.chance(0.8):
        conversation.sent = _varied(draws, draws.log_uniform(300, 8000), count, draws.uniform(0.05, 1.2))
        conversation.received = _varied(draws, draws.log_uniform(300, 300_000), count, draws.uniform(0.4, 2))
    return conversation


def bursts(draws: Draws) -> Conversation:
    """A page's parallel connections, or a script's loop: all alike, and soon over or over for a long while."""
    rng = _numbers(draws)
    size = int(draws.log_uniform(4, 100))
    count = min(size * draws.choice([1, 1, 2, 5]), _LONGEST)
    gaps = draws.log_uniform(0.0005, min(90 / size, 4)) * rng.lognormal(0, draws.log_uniform(0.02, 1.5), max(count, 6))
    gaps[size::size] = rng.lognormal(5, 2, len(gaps[size::size]))
    port = _port(draws, https=45, http=45, any=3, other_web=5, service=2)
    conversation = _exchange(draws, gaps, port, None if draws.chance(0.3) else _vendor_name(draws, port), hostile=False)
    conversation.place = draws.weighted({"outside": 8, "same range": 1.5, "other range": 0.5})
    return conversation


def streaming(draws: Draws) -> Conversation:
    """Segments of video, or a camera's snapshots: regular, and large."""
    port = _port(draws, https=5, http=3, other_web=1, any=1, service=1)
    gaps = _timer(draws, draws.log_uniform(0.5, 300), draws.choice([0, 0, 0.3]))
    name = None if draws.chance(0.15) else _vendor_name(draws, port)
    conversation = _exchange(draws, gaps, port, name, hostile=False)
    bulk = _varied(draws, draws.log_uniform(12_000, 5e6), len(gaps), draws.log_uniform(0.01, 0.6))
    setattr(conversation, draws.choice(["sent", "received"]), bulk)
    return conversation


def local_polling(draws: Draws) -> Conversation:
    """Home automation, dashboards and uptime monitors, which mostly stay in their own address range."""
    port = _port(draws, http=40, https=20, other_web=20, service=10, any=10, attack_tool=0.03)
    period = draws.choice([0.5, 1, 1, 2, 3, 5, 5, 10, 10, *_ROUND_PERIODS[:12]])
    gaps = _timer(draws, period, draws.uniform(0.05, 0.5) if draws.chance(0.04) else 0)
    conversation = browsing(draws) if draws.chance(0.25) else _exchange(draws, gaps, port, None, hostile=False)
    conversation.name = f"{draws.host()}.{draws.choice(['lan', 'home.arpa'])}" if draws.chance(0.2) else None
    conversation.place = "other range" if draws.chance(0.05 if period > 5 else 0.006) else "same range"
    return conversation


def keep_alive(draws: Draws) -> Conversation:
    """The connection that most devices hold to their cloud, or a person's session."""
    port = _port(draws, service=55, any=36, other_web=7, reserved=1, chat_or_telnet=0.25, mining=0.15, attack_tool=0.03)
    name = None if draws.chance(0.2) else _vendor_name(draws, port)
    if port in PORT_GROUPS["port_chat_or_telnet"] and draws.chance(0.9):
        name = f"irc.{draws.choice(draws.ordinary)}"
    conversation = _held(draws, port, name)
    conversation.place = draws.weighted({"outside": 85, "other range": 5, "same range": 10})
    return conversation


def implant(draws: Draws) -> Conversation:
    """A framework's agent or a banking trojan: it sleeps, with or without jitter, and asks for orders over the web."""
    port = _port(draws, https=44, http=27, other_web=13, any=8, reserved=5, attack_tool=3)
    period = draws.weighted(
        {draws.choice([1, 2, 3, 5, 5, 10]): 3, draws.choice(_ROUND_PERIODS): 3, draws.log_uniform(0.3, 20_000): 4}
    )
    jitter = draws.choice([0.1, 0.2, 0.2, 0.3, 0.5, draws.random()]) if draws.chance(0.55) else 0
    gaps = _timer(draws, period, jitter)
    if period <= 5 and draws.chance(0.3):  # While an operator types, it polls faster.
        gaps *= _numbers(draws).lognormal(-0.5, draws.uniform(0.3, 1.2), len(gaps))
    conversation = _exchange(draws, gaps, port, _attacker_name(draws, port), hostile=True)
    if draws.chance(0.2):  # It reports to a host that was taken earlier, or over a VPN.
        conversation.place = draws.choice(["other range", "same range"])
        conversation.name = None
    return conversation


def bot(draws: Draws) -> Conversation:
    """A remote-access trojan or an IoT bot that connects to its own port again and again."""
    port = _port(draws, any=55, attack_tool=15, chat_or_telnet=14, reserved=8, other_web=5, mining=3)
    gaps = _timer(draws, draws.log_uniform(1, 2000), draws.choice([0, 0, 0.5, 0.9]))
    return _exchange(draws, gaps, port, _attacker_name(draws, port), hostile=True)


def held_channel(draws: Draws) -> Conversation:
    """A reverse shell, an IRC bot or a miner, on one connection."""
    port = _port(draws, any=36, attack_tool=20, chat_or_telnet=15, mining=19, reserved=4, other_web=5, service=1)
    conversation = _held(draws, port, _attacker_name(draws, port))
    if (port in PORT_GROUPS["port_mining"] and draws.chance(0.6)) or draws.chance(0.08):  # Pools use other ports too.
        conversation.name = _pool_name(draws)
    elif port in PORT_GROUPS["port_attack_tool"] and draws.chance(0.3):
        conversation.place = draws.choice(["other range", "same range"])
        conversation.name = None
    return conversation


Family = Callable[[Draws], Conversation]
HARMLESS: dict[Family, float] = {
    cloud_polling: 30,
    local_polling: 12,
    keep_alive: 22,
    browsing: 24,
    bursts: 16,
    events: 6,
    waiting: 2,
    connectivity_check: 3,
    reconnecting: 4,
    streaming: 4,
}
HOSTILE: dict[Family, float] = {implant: 11, bot: 3, held_channel: 4}
