"""The built-in companion models, on what their generators make from other seeds and other domains."""

import random

import numpy as np
import pytest

from edgeids_models.companions import COMPANIONS
from edgeids_models.inference.scorer import Scorer
from edgeids_trainer.datasets.generators.draws import HOST_WORDS, Draws
from edgeids_trainer.training import companions

POPULAR = ["google.com", "apple.com", "amazon.com", "yahoo.com", "microsoft.com", "netflix.com"]
ORDINARY = [
    f"{first}{random.Random(first).choice(['', '-'])}{second}.com" for first in HOST_WORDS for second in HOST_WORDS
]


@pytest.mark.parametrize("companion", COMPANIONS.values(), ids=COMPANIONS)
def test_a_builtin_model_still_fits_its_features_and_its_kit(companion):
    """It fails when a feature changes its meaning and the model is not rebuilt. It says nothing of real traffic."""
    bundle, kit = companions.builtin(companion)
    features, label, _ = companions.PLANS[companion].generate(Draws(7, POPULAR, ORDINARY), 400)
    flagged = Scorer(bundle)(features).label > 0
    assert flagged[label > 0].mean() > 0.55
    assert flagged[label == 0].mean() < 0.05
    assert np.unique(kit.reference.label).tolist() == list(range(len(companion.classes)))
