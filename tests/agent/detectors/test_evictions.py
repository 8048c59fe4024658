import time

import numpy as np

from edgeids_agent.detectors import evictions
from tests.builders import START, LabelledPipeline, calling_home, flows, labelled, sweep, together


def played(site, traffic, size=1000):
    return [event for at in range(0, len(traffic), size) for event in site.process(traffic[at : at + size]).events]


def test_beside_a_loud_scanner_slow_bots_are_caught_and_no_health_alert_is_due():
    bots = [calling_home(f"192.168.2.{number + 1}", count=4, gap=300) for number in range(20)]
    scanner = labelled(sweep(count=40_000, gap=0.025), "scan")
    site = LabelledPipeline(window_bits=10)
    events = played(site, together(scanner, labelled(together(*bots), "command-and-control")))
    assert len({event.incident.host for event in events}) == 21
    assert site.pipeline.context.problems.counts["evicted_keys"] > 30_000
    assert not site.pipeline.context.problems.conditions


def test_a_site_that_outgrows_the_cap_is_a_health_condition_until_it_fits_again(monkeypatch):
    count = 30_000
    sources = [f"10.0.{number // 250}.{number % 250}" for number in np.arange(count) // 2 % 3000]
    site = LabelledPipeline(window_bits=10)
    problems = site.pipeline.context.problems
    played(site, flows(count, gap=0.01, src=sources, dport=np.arange(count) + 1))
    assert "--window-bits" in problems.conditions[evictions.SUBJECT]

    later = time.monotonic() + evictions.RECOVERY_SECONDS + 1
    monkeypatch.setattr(time, "monotonic", lambda: later)
    site.process(flows(start=START + 301))
    assert evictions.SUBJECT not in problems.conditions
