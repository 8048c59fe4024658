"""The imputers of the fruit-fly recipe."""

import numpy as np
import pytest

from edgeids_models.inference.imputer import impute
from edgeids_trainer.algorithms.imputation import fit_imputer


@pytest.mark.parametrize("method", ["fcmrp", "rkmc"])
def test_imputation_beats_the_mean(method):
    rng = np.random.default_rng(0)
    whole = np.rint(rng.uniform(-100, 100, (12, 5))[:, rng.integers(5, size=900)] + rng.normal(0, 4, (12, 900)))
    holes = rng.random(whole.shape) < 0.2
    filled = np.where(holes, np.nan, whole)
    impute(filled, fit_imputer(whole, method, rng))
    assert np.abs(filled - whole)[holes].mean() < 6 and (filled == whole)[~holes].all()
