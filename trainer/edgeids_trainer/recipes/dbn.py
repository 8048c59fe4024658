"""A deep belief network with quantile scaling and class balancing.

After "An intrusion detection system based on deep belief networks".
"""

from edgeids_trainer.algorithms.scaling import principal_components
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.model import dense
from edgeids_trainer.recipes.training_data import Draft, TrainingData

HIDDEN = (128, 256, 128, 128, 64)


def build(bench: TrainingData) -> Draft:
    bench.encode("quantile", prune=True)
    projection = principal_components(bench.inputs, bench.options.pca) if bench.options.pca else None
    inputs = bench.inputs @ projection[0] + projection[1] if projection else bench.inputs
    model = dense("relu6", [bench.belief_network(inputs, HIDDEN)])
    schedule = Schedule(8 if bench.flows else 30, rate=0.001, batch=128)
    model = bench.fit(model, bench.lesson(inputs=inputs), schedule, "none" if bench.flows else "smote")
    return Draft(model.after(*projection) if projection else model)
