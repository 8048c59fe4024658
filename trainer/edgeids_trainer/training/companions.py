"""Rebuilds the built-in companion models and their kits: python -m edgeids_trainer.training.companions FOLDER [NAME...]

FOLDER holds OpenDNS's public lists of top and random domains. Everything else is generated.
"""

import gzip
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeids_models import companions
from edgeids_models.bundle import Bundle, pack_arrays
from edgeids_models.companions import COMPANIONS, Companion
from edgeids_models.features import name_text
from edgeids_models.features.matrix import Features
from edgeids_trainer.datasets.examples import Examples
from edgeids_trainer.datasets.generators import beacons, domains, subdomains, tunnel_flows
from edgeids_trainer.datasets.generators.draws import Draws
from edgeids_trainer.options import Options
from edgeids_trainer.training.kit import Kit

Generator = Callable[[Draws, int], tuple[Features, np.ndarray, np.ndarray]]


class Plan(NamedTuple):
    generate: Generator
    size: int  # How many conversations or clients it makes.
    threshold: float


PLANS = {
    companions.BEACONS: Plan(beacons.generate, size=400_000, threshold=0.6),
    companions.DNS_TUNNELS: Plan(subdomains.generate, size=30_000, threshold=0.8),
    companions.GENERATED_DOMAINS: Plan(domains.generate, size=8_000, threshold=0.8),
    companions.FLOW_TUNNELS: Plan(tunnel_flows.generate, size=100_000, threshold=0.8),
}
OPTIONS = Options(
    recipe="dbn", rescale=True, hidden=(64, 32), scaling="log", balance="none", epochs=60, false_alarm_rate=0
)
KIT_ROWS = 4000  # Kept to rehearse, and as many to check against.
# Large services, CDNs and connectivity checks that the list of top domains lacks, most of them since it is old.
_ALSO_POPULAR = (
    "gstatic.com gvt2.com gvt3.com 1e100.net dns.google pki.goog nest.com a2z.com amazonalexa.com amazontrust.com "
    "media-amazon.com fireoscaptiveportal.com ring.com akamaized.net azure.com azure.net azure-devices.net "
    "footprintdns.com microsoftonline.com msauth.net cdn-apple.com apple-dns.net cloudflare-dns.com fastly-edge.com "
    "debian.org gnome.org archlinux.org canonical.com snapcraft.io letsencrypt.org lencr.org example.net example.org "
    "mi.com xiaomi.com zoom.us tiktokcdn.com tiktokv.com cdninstagram.com discord.com signal.org sentry.io"
).split()
_SMOOTHING = 8  # A trigram's chance starts from its bigram's, as if that had been seen so often.


def kit_path(companion: Companion) -> Path:
    return Path(__file__).with_name("companion_kits") / f"{companion.name}.kit"


def builtin(companion: Companion) -> tuple[Bundle, Kit]:
    bundle = Bundle.load(companion.builtin)
    return bundle, Kit.parse(kit_path(companion).read_bytes(), bundle)


def name_statistics(popular: Sequence[str], ordinary: Sequence[str]) -> dict[str, np.ndarray]:
    symbols = name_text.SYMBOLS
    labels = {domain.partition(".")[0] for domain in (*popular, *ordinary)}
    numbers = [number for label in labels for number in name_text.trigrams(label)]
    counts = np.bincount(numbers, minlength=symbols**3).reshape(symbols, symbols, symbols)
    bigrams = counts.sum(axis=0) + 0.5
    smoothed = counts + _SMOOTHING * bigrams / bigrams.sum(axis=1, keepdims=True)
    bits = -np.log2(smoothed / smoothed.sum(axis=2, keepdims=True))
    return {
        "trigram_costs": np.rint(bits * name_text.STEPS_PER_BIT).clip(0, 255).astype(np.uint8),
        "popular": np.unique(np.array(list(map(name_text.domain_hash, (*popular, *_ALSO_POPULAR))), np.uint32)),
    }


def build(companion: Companion, draws: Draws, count: int, options: Options = OPTIONS) -> tuple[Bundle, Kit]:
    from edgeids_trainer.training.train import train

    features, label, group = PLANS[companion].generate(draws, count)
    examples = Examples("table", companion.classes, features, label, group, real=np.zeros(len(label), bool))
    bundle, kit = train(examples, options)
    rng = np.random.default_rng(options.seed)
    rehearsal = kit.rehearsal[rng.permutation(len(kit.rehearsal))[:KIT_ROWS]]
    reference = kit.reference[rng.permutation(len(kit.reference))[:KIT_ROWS]]
    bundle = bundle.changed(threshold=PLANS[companion].threshold)
    return bundle, replace(kit, rehearsal=rehearsal, reference=reference)


def _read_domains(folder: Path, which: str) -> list[str]:
    return gzip.decompress((folder / f"opendns-{which}-domains.txt.gz").read_bytes()).decode().lower().split()


def main(folder: str, *names: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    popular = _read_domains(Path(folder), "top")
    ordinary = sorted(set(_read_domains(Path(folder), "random")) - set(popular))
    # Generators draw on the half that the trigrams never saw, which surprises them as much as real names will.
    name_text.STATISTICS.write_bytes(pack_arrays(name_statistics(popular, ordinary[::2])))
    for name in names or COMPANIONS:
        companion = COMPANIONS[name]
        bundle, kit = build(companion, Draws(0, popular, ordinary[1::2]), PLANS[companion].size)
        kit_path(companion).write_bytes(kit.to_bytes(bundle))
        companion.builtin.write_bytes(bundle.to_bytes())
        logging.info("%s: %s", name, bundle.manifest.metrics)


if __name__ == "__main__":
    main(*sys.argv[1:])
