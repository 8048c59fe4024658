import numpy as np

from edgeids_streams.records.fair_table import FairTable
from edgeids_streams.records.hash_table import mix
from edgeids_streams.records.key_index import MISSING
from edgeids_streams.records.window_update import Visitors, WindowUpdate

BITS = 10
CAP = 4 << BITS


class Site:
    def __init__(self):
        self.table = FairTable(BITS, growth=4)
        self.harmful = 0
        self.largest = 0

    def visit(self, numbers, owner, seconds=0, gateway=0, one_off=False):
        keys = mix(np.uint64(0), np.asarray(numbers, np.uint64))
        columns = [np.broadcast_to(value, len(keys)).astype(np.uint32) for value in (seconds, gateway, owner)]
        WindowUpdate(self.table, keys, Visitors(*columns, np.full(len(keys), one_off)))
        if eviction := self.table.trim():
            self.harmful += eviction.harmful
        self.largest = max(self.largest, len(self.table))

    def holds(self, numbers):
        return self.table.find(mix(np.uint64(0), np.asarray(numbers, np.uint64))) != MISSING


DEVICES = np.arange(1, 301)


def floods(count=100):
    return [np.arange(first, first + 500) for first in range(10_000, 10_000 + 500 * count, 500)]


def test_a_scanner_pushes_out_only_its_own_keys_and_the_table_stays_small():
    site = Site()
    site.visit(DEVICES, owner=DEVICES)
    for step, targets in enumerate(floods()):
        site.visit(targets, owner=9999, seconds=step * 200)  # The devices' keys become mere history on the way.
    assert site.holds(DEVICES).all()
    assert site.holds(targets).sum() >= 128
    assert site.largest < 2 << BITS
    assert site.harmful == 0


def test_spoofed_sources_go_before_any_device():
    site = Site()
    site.visit(DEVICES, owner=DEVICES)
    for step, sources in enumerate(floods()):
        site.visit(sources, owner=sources, seconds=step, one_off=True)
    assert site.holds(DEVICES).all()
    assert site.largest < 2 << BITS
    assert site.harmful == 0


def test_the_table_grows_with_the_site_and_loses_nothing_below_its_cap():
    site = Site()
    for devices in floods(8):
        site.visit(devices, owner=devices)
    assert site.holds(np.concatenate(floods(8))).all()


def test_at_the_cap_a_small_gateway_keeps_its_keys_and_the_harm_is_counted():
    site = Site()
    site.visit(DEVICES, owner=DEVICES // 10, gateway=1)
    for step, devices in enumerate(floods()):
        site.visit(devices, owner=devices, seconds=step, gateway=2)
    assert site.holds(DEVICES).all()
    assert site.largest <= CAP
    assert site.harmful > 40_000
