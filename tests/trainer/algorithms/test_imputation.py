"""The imputers of the fruit-fly recipe."""

import numpy as np
import pytest

from edgeids_models.features.encoder import HIGHEST, LOWEST, Encoder, Scale
from edgeids_models.inference.imputer import impute
from edgeids_trainer.algorithms.imputation import fit_imputer

ENCODER = Encoder(tuple(Scale(str(number), (0, 1)) for number in range(12)), {"service": tuple("abcde")})


@pytest.mark.parametrize("method", ["fcmrp", "rkmc"])
def test_numbers_and_categories_are_filled_from_rows_that_are_alike(method):
    rng = np.random.default_rng(0)
    service = rng.integers(5, size=900)
    numbers = np.rint(rng.uniform(-100, 100, (12, 5))[:, service] + rng.normal(0, 4, (12, 900)))
    categories = np.where(np.arange(5)[:, None] == service, HIGHEST, LOWEST)
    holes = rng.random(numbers.shape) < 0.05
    filled = np.vstack([np.where(holes, np.nan, numbers), np.where(rng.random(900) < 0.4, LOWEST, categories)])
    impute(filled, fit_imputer(filled, ENCODER, method, rng))
    assert np.abs(filled[:12] - numbers)[holes].mean() < 6
    np.testing.assert_array_equal(filled[:12][~holes], numbers[~holes])
    np.testing.assert_array_equal(filled[12:], categories)
