import numpy as np

from edgeids_models.inference.novelty import NoveltyDetector


def test_trying_a_few_centres_first_changes_no_verdict():
    rng = np.random.default_rng(0)
    detector = NoveltyDetector(rng.integers(-128, 128, (96, 6)).astype(np.int8))
    quantized = rng.integers(-128, 128, (6, 2000)).astype(np.float32)
    wanted = rng.random(2000) < 0.7
    distances = detector.distance(quantized)
    for threshold in np.quantile(distances, [0, 0.5, 0.99, 1], method="lower"):
        assert np.array_equal(detector.beyond(quantized, threshold, wanted), wanted & (distances > threshold))
