"""Companion models inside a bundle."""

import numpy as np
import pytest

from edgeids_models.bundle import BUILTIN, NETWORK, Bundle
from edgeids_models.companions import BEACONS, COMPANIONS, DNS_TUNNELS
from edgeids_models.features import name_text
from edgeids_models.features.encoder import Encoder, Scale
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.runtime.errors import UserError

WHOLE = Bundle.load("builtin")
BEACON_MODEL = WHOLE.companion(BEACONS)


def test_the_builtin_bundle_holds_every_model_in_512_kb():
    data = WHOLE.to_bytes()
    assert len(data) <= 512 << 10
    assert {companion.part for companion in COMPANIONS.values()} <= Bundle.parse(data).parts.keys()


@pytest.mark.parametrize("companion", COMPANIONS.values(), ids=COMPANIONS)
def test_a_bundle_without_companions_scores_with_the_builtin_ones(companion):
    bare = Bundle.parse(BUILTIN.read_bytes())
    assert companion.part not in bare.parts
    rows = Features(companion.features, np.random.default_rng(0).random((len(companion.features), 9), np.float32))
    scores = [Scorer(bundle).companion(companion)(rows).score for bundle in (bare, WHOLE)]
    np.testing.assert_array_equal(*scores)


def test_a_bundles_own_companion_wins_over_the_builtin_one():
    changed = WHOLE.with_companion(BEACONS, BEACON_MODEL.changed(threshold=0.123)).with_companions()
    assert Scorer(Bundle.parse(changed.to_bytes())).companion(BEACONS).manifest.threshold == 0.123


DAMAGED = {
    "beacons model cannot be used: it is damaged": b"PK",
    "feature 'telepathy'": BEACON_MODEL.changed(encoder=Encoder((Scale("telepathy", (0, 1)),))).to_bytes(),
    "must be a table model with the classes": BEACON_MODEL.changed(classes=("benign", "other")).to_bytes(),
    "which this release lacks": WHOLE.parts[DNS_TUNNELS.part],
    "do not fit together": BEACON_MODEL.changed({NETWORK: b"not a graph"}).to_bytes(),
    "over the limit": BEACON_MODEL.changed({"padding": bytes(5 << 20)}).to_bytes(),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_bad_companion_is_refused_with_the_whole_bundle(cause):
    with pytest.raises(UserError, match=cause):
        Scorer(Bundle.parse(WHOLE.changed({BEACONS.part: DAMAGED[cause]}).to_bytes()))


def test_random_letters_surprise_more_than_words():
    assert name_text.surprise("gardenfurniture") < 4.5 < 6 < name_text.surprise("xkqzvjwpqhfg")
