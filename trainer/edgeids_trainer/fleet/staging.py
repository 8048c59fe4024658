"""Chooses the gateways that run a candidate in shadow, and reads their reports. No I/O."""

import math
from collections.abc import Mapping

from edgeids_models.bundle import Bundle
from edgeids_models.companions import COMPANIONS
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.messages import TrialReport

FIRST_STAGE_SHARE = 0.2
MAX_FIRST_STAGE = 5
# Of the rows that the running model lets pass on one gateway. A table's rows name no host, so there the rows that
# corrections speak of cannot be left out.
MAX_NEWLY_FLAGGED = {"flows": 0.02, "table": 0.35}
MAX_MISSED = 0.5  # Of the rows that the running model flags on one gateway.
MIN_CHANGED_ROWS = 20

SIMULATED_SITES = 12
MAX_SIMULATED_DETECTION_LOST = 0.2
MAX_SIMULATED_FALSE_ALARMS_GAINED = 0.05
_SIMULATION_SEED = 4242  # Training uses small seeds, so no model has seen these sites.


def first_stage(activity: Mapping[str, tuple[float, ...]], fleet_size: int) -> list[str]:
    """The busiest gateways, since those have the most to report."""
    count = min(math.ceil(FIRST_STAGE_SHARE * fleet_size), MAX_FIRST_STAGE)
    return sorted(activity, key=activity.__getitem__, reverse=True)[:count]


def objection(reports: Mapping[str, TrialReport], kind: str, may_miss: bool) -> str | None:
    """`may_miss` is for a network that was taught false alarms: no gateway can tell which of its rows were meant."""
    for gateway, report in reports.items():
        if report.refusal:
            return f"{gateway} declines it: {report.refusal}"
        if report.would_flag > max(MIN_CHANGED_ROWS, MAX_NEWLY_FLAGGED[kind] * report.passed):
            return f"on {gateway} it would flag {report.would_flag} of {report.passed} ordinary rows"
        if not may_miss and report.would_miss > max(MIN_CHANGED_ROWS, MAX_MISSED * report.flagged):
            return f"on {gateway} it would miss {report.would_miss} of {report.flagged} flagged rows"
    return None


def objection_from_simulation(candidate: Bundle, running: Bundle) -> str | None:
    """A quiet gateway cannot show that a model is blind, and an imported model has been through no gate."""
    if candidate.manifest.kind != "flows":
        return None
    from edgeids_trainer.datasets.flow_examples import from_flows

    if objection := _objection_to_companions(candidate, running):
        return objection
    examples = from_flows([], SIMULATED_SITES, _SIMULATION_SEED)
    attacks = examples.label > 0
    verdicts = [Scorer(bundle)(examples.features) for bundle in (running, candidate)]
    before, after = (float(((found.label > 0) & ~found.novel)[attacks].mean()) for found in verdicts)
    if before - after > MAX_SIMULATED_DETECTION_LOST:
        return f"it detects {after:.0%} of simulated attack flows, and the current model {before:.0%}"
    # Novelty that was fitted to one site rightly flags a simulated one, so only the gateways judge that.
    before, after = (float(((found.label > 0) & ~found.novel)[~attacks].mean()) for found in verdicts)
    if after - before > MAX_SIMULATED_FALSE_ALARMS_GAINED:
        return f"it flags {after:.0%} of simulated harmless flows, and the current model {before:.0%}"
    return None


def _objection_to_companions(candidate: Bundle, running: Bundle) -> str | None:
    """A built-in companion's kit holds encoded rows, so it can test only models with the same encoder."""
    from edgeids_trainer.training import companions

    for name, companion in COMPANIONS.items():
        builtin, kit = companions.builtin(companion)
        models = [bundle.companion(companion) for bundle in (running, candidate)]
        if all(model.manifest.encoder == builtin.manifest.encoder for model in models):
            attacks = kit.reference[kit.reference.label > 0].quantized
            before, after = (float((Scorer(model).predict(attacks).label > 0).mean()) for model in models)
            if before - after > MAX_SIMULATED_DETECTION_LOST:
                return f"its {name} model detects {after:.0%} of simulated attacks, and the current one {before:.0%}"
    return None
