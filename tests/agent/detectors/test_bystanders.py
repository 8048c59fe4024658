import numpy as np

from edgeids_agent.detectors.bystanders import excuse_bystanders
from edgeids_models.inference.scorer import Verdicts
from tests.builders import together
from tests.plant import ELSEWHERE, HMI, PLC, Plant, event

POLL = event(src=HMI, dst=PLC, dport=502, after=30)


def still_novel(traffic):
    """For each flow, had the model called them all novel."""
    plant = Plant()
    plant.play(traffic)
    ones = np.ones(len(traffic))
    verdicts = Verdicts(
        label=ones.astype(int), score=ones / 2, novel=ones > 0, probabilities=np.stack([ones, 0 * ones])
    )
    excuse_bystanders(verdicts, traffic, plant.site)
    assert (verdicts.novel == (verdicts.label > 0)).all()
    return verdicts.novel.tolist()


def test_the_hmi_is_not_blamed_when_the_camera_polls_its_plc():
    assert still_novel(together(event(dst=PLC, dport=502), POLL)) == [True, False]


def test_nor_when_an_outsider_does():
    assert still_novel(together(event(src=ELSEWHERE, dst=PLC, dport=502), POLL)) == [True, False]


def test_it_still_answers_for_itself_when_nobody_else_has_changed_there():
    assert still_novel(together(event(), POLL)) == [True, True]
