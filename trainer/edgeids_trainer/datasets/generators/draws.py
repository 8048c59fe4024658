"""Random draws that the generators share: numbers, text, and names that look real."""

import math
import random
import string
from collections.abc import Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")

LETTERS = string.ascii_lowercase
HEX = "0123456789abcdef"
BASE32 = LETTERS + "234567"
BASE36 = LETTERS + string.digits

CHEAP_SUFFIXES = "ru su info biz top xyz tk ml ga pw cc club online site at in me ws to icu space co us".split()
_DYNAMIC_DNS = "duckdns.org ddns.net hopto.org no-ip.biz zapto.org dynu.net mooo.com 3322.org ngrok.io".split()
_CLOUDS = "cloudfront.net azureedge.net herokuapp.com us-east-1.elb.amazonaws.com azurewebsites.net workers.dev".split()
HOST_WORDS = (
    "api app cdn img static mail login auth device devices iot mqtt data events log metrics update ota time cloud "
    "gateway push status config edge media assets prod eu us west east portal account sync ws files m s3 web"
).split()


class Draws(random.Random):
    """`popular` and `ordinary` are harmless registered domains."""

    def __init__(self, seed: int, popular: Sequence[str], ordinary: Sequence[str]) -> None:
        super().__init__(seed)
        self.popular = popular
        self.ordinary = ordinary
        # People put hyphens between whole words, so hyphenated names give a dictionary.
        labels = [domain.partition(".")[0] for domain in (*popular, *ordinary)]
        pieces = {piece for label in labels if "-" in label for piece in label.split("-")}
        self.words = sorted({piece for piece in pieces if piece.isalpha() and 3 <= len(piece) <= 9} | {*HOST_WORDS})

    def chance(self, share: float) -> bool:
        return self.random() < share

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def text(self, alphabet: str, length: int) -> str:
        return "".join(self.choices(alphabet, k=length))

    def uuid(self) -> str:
        return "-".join(self.text(HEX, length) for length in (8, 4, 4, 4, 12))

    def address(self, separator: str = ".") -> str:
        return separator.join(str(self.randrange(256)) for _ in range(4))

    def label(self) -> str:
        """The first label of a real domain that is not well known."""
        return self.choice(self.ordinary).partition(".")[0]

    def host(self) -> str:
        """What a service is called under its domain."""
        word = self.choice(HOST_WORDS if self.chance(0.6) else self.words)
        if self.chance(0.3):
            word += self.choice(["", "-", "0"]) + str(self.randrange(40))
        return word + self.choice("-.") + self.host() if self.chance(0.3) else word

    def company_domain(self, popular_share: float) -> str:
        if self.chance(popular_share):
            return self.choice(self.popular)
        if self.chance(0.25):
            return self.choice(self.ordinary)
        return f"{self.label()}.{self.weighted({'com': 7, 'net': 2, 'io': 1, 'cn': 0.5, 'org': 0.5})}"

    def attacker_domain(self) -> str:
        label = self.text(self.choice([LETTERS, BASE36]), self.randint(4, 14)) if self.chance(0.2) else self.label()
        suffix = self.choice(CHEAP_SUFFIXES) if self.chance(0.5) else self.weighted({"com": 7, "net": 2, "org": 1})
        return f"{label}.{suffix}"

    def dynamic_name(self) -> str:
        return f"{self.label()}.{self.choice(_DYNAMIC_DNS)}"

    def cloud_name(self) -> str:
        return f"{self.text(BASE36, 14) if self.chance(0.5) else self.label()}.{self.choice(_CLOUDS)}"
