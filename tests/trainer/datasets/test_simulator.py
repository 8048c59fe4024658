import numpy as np
import pytest

from edgeids_streams.records.flows import UNLABELLED
from edgeids_trainer.datasets import simulator
from edgeids_trainer.datasets.profile_ages import add_profile_ages
from edgeids_trainer.datasets.replay import flow_features
from edgeids_trainer.datasets.simulator.devices import ATTACKS, HABITS
from edgeids_trainer.datasets.simulator.traffic import Traffic
from tests.builders import LabelledPipeline, flows, same_flows


def test_a_seed_gives_one_site():
    same_flows(simulator.site(3, 1), simulator.site(3, 1))
    assert len(simulator.site(3, 1)) != len(simulator.site(3, 2))


@pytest.mark.parametrize("activity", [*HABITS, *dict.fromkeys(ATTACKS)], ids=lambda activity: activity.__name__)
def test_an_activity_gives_possible_flows_and_only_an_attack_is_labelled_as_one(activity):
    labels = set()
    for seed in range(8):
        sim = Traffic(seed, span=3600)
        activity(sim, sim.lan()[0])
        made = sim.flows()
        assert np.isfinite(made.end).all() and (made.duration >= 0).all()
        assert (made.src_bytes >= 20 * made.src_packets).all() and (made.src_packets >= 1).all()
        labels |= set(made.label.tolist()) - {UNLABELLED}
    assert labels and (max(labels) > 0) == (activity in ATTACKS)


def test_training_sees_the_ages_that_an_agents_profile_gives():
    answered = np.arange(60) >= 5
    traffic = flows(60, gap=3600, dst_packets=12 * answered, dst_bytes=6000 * answered, state=3 * answered, label=0)
    in_training = flow_features(traffic)
    add_profile_ages(traffic, in_training)
    in_agent = LabelledPipeline().process(traffic).scored[0].features
    for name, last in (("habit_age_hours", 59), ("answered_age_hours", 54)):
        np.testing.assert_array_equal(in_training[name], in_agent[name])
        assert in_agent[name][-1] == last
