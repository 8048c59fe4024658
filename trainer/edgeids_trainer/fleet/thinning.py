"""Drops each sample that nearly repeats one that the same agent sent lately. No I/O."""

from itertools import compress

import msgspec
import numpy as np
from cachetools import FIFOCache

from edgeids_models.features.encoder import signed_log
from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.messages import Samples

MAX_REMEMBERED = 200_000
_STEPS_PER_LOG_UNIT = 4  # Values within about a quarter of each other count as the same.


class Thinning:
    def __init__(self) -> None:
        self._seen: FIFOCache[int, None] = FIFOCache(MAX_REMEMBERED)

    def thin(self, agent: str, samples: Samples) -> Samples:
        rows = samples.rows
        coarse = np.rint(_STEPS_PER_LOG_UNIT * signed_log(np.nan_to_num(Features.of_message(rows).values)))
        kept = []
        for at, values in enumerate(coarse.T):
            categoricals = [column[at] for column in rows.words.values()]
            key = hash((agent, samples.reasons[at], values.tobytes(), *categoricals))
            kept.append(key not in self._seen)
            self._seen[key] = None
        thinned = msgspec.structs.replace(
            rows,
            values=list(compress(rows.values, kept)),
            words={name: list(compress(column, kept)) for name, column in rows.words.items()},
            labels=list(compress(rows.labels, kept)),
        )
        return msgspec.structs.replace(samples, rows=thinned, reasons=list(compress(samples.reasons, kept)))
