"""The features that come from the source device's profile."""

import numpy as np

from edgeids_models.features.matrix import Features

MIN_AGE_HOURS = 18  # A service that was used for so long with no incident is a habit, whatever it looks like.
MAX_AGE_HOURS = 7 * 24
_SECONDS_PER_HOUR = 3600


def set_profile_ages(features: Features, habit_seconds: np.ndarray, answered_seconds: np.ndarray) -> None:
    """Takes the time since each flow's service was first used and first answered, with 0 where it is no habit."""
    for name, seconds in (("habit_age_hours", habit_seconds), ("answered_age_hours", answered_seconds)):
        hours = np.minimum(np.floor(seconds / _SECONDS_PER_HOUR), MAX_AGE_HOURS)
        features[name][:] = hours * (hours >= MIN_AGE_HOURS)
