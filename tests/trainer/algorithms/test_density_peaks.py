"""Density-peak clustering."""

import doctest

from edgeids_trainer.algorithms import density_peaks


def test_density_peaks_find_the_clusters_whole_or_from_a_sample(monkeypatch):
    assert doctest.testmod(density_peaks) == (0, 3)
    monkeypatch.setattr(density_peaks, "MAX_ROWS", 150)
    assert doctest.testmod(density_peaks) == (0, 3)
