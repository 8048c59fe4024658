"""A made-up plant whose devices have settled, for tests of what happens next."""

import numpy as np

from edgeids_agent.detectors.arp import ArpDetector
from edgeids_agent.detectors.deviations import DeviationDetector
from edgeids_agent.detectors.notices import NoticeDetector
from edgeids_agent.detectors.policy import PolicyDetector
from edgeids_agent.devices.device import DAY, HOUR
from edgeids_agent.devices.summaries import summarize
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.flows import UDP
from edgeids_streams.records.names import NO_SUCH_DOMAIN, AddressClaim, Lookup, Names
from tests import builders
from tests.builders import START, flows, together

RESOLVER = "192.168.7.1"
PLC = "192.168.7.10"
CAMERA = "192.168.7.20"
HMI = "192.168.7.40"
STRANGER = "192.168.7.99"
CLOUD = "198.51.100.21"
TIME_SERVER = "198.51.100.123"
ELSEWHERE = "203.0.113.66"
CAMERA_MAC = "00:17:88:00:00:20"
NOW = START + DAY + 6 * HOUR
GAP = 300

SMALL_UDP = {"proto": UDP, "src_packets": 1, "dst_packets": 1, "src_bytes": 76, "dst_bytes": 76}
DEVICE_DETECTORS = (PolicyDetector, ArpDetector, DeviationDetector, NoticeDetector)


def regularly(since=START, until=NOW, **given):
    return flows(int((until - since) // GAP), gap=GAP, start=since, **given)


def routine(since=START, until=NOW, camera=CAMERA):
    """With no camera, the rest of the plant goes on."""
    parts = [regularly(since, until, src=HMI, dst=PLC, dport=502)]
    parts.append(regularly(since, until, src=HMI, dst=RESOLVER, dport=53, **SMALL_UDP))
    if camera:
        parts.append(regularly(since + 2, until + 2, src=camera, dst=CLOUD))
        parts.append(regularly(since, until, src=camera, dst=RESOLVER, dport=53, **SMALL_UDP))
        parts.append(regularly(since, until, src=camera, dst=TIME_SERVER, dport=123, **SMALL_UDP))
    return together(*parts)


def lookup(name, *answers, client=CAMERA, time=NOW):
    """With no answer, the name does not exist."""
    code = 0 if answers else NO_SUCH_DOMAIN
    ends = {"client": pack(client), "resolver": pack(RESOLVER)}
    return Names([Lookup(time=time, name=name, response_code=code, answers=tuple(map(pack, answers)), **ends)])


def claim(address, mac, hostname="", origin="dhcp", time=NOW):
    return Names(claims=[AddressClaim(time=time, address=pack(address), mac=mac, origin=origin, hostname=hostname)])


def event(count=1, after=10, **given):
    return flows(count, start=NOW + after, **{"src": CAMERA, "dst": ELSEWHERE} | given)


def history():
    camera = claim(CAMERA, CAMERA_MAC, "cam", time=START)
    lookups = [lookup("api.camera.example.com", CLOUD, time=time) for time in range(int(START), int(NOW), GAP)]
    return [camera, Names.join(lookups), routine()]


class HarmlessScorer(builders.StandInScorer):
    """Flags nothing, so that these tests do not rest on a model."""

    def __call__(self, features):
        self.labels = np.zeros(len(features), np.int16)
        return super().__call__(features)


class Plant:
    def __init__(self, *batches, gateway="", **settings):
        """It takes the batches, or else its usual history."""
        self.gateway = gateway
        self.pipeline = builders.pipeline(**{"scorer": HarmlessScorer(), "detectors": DEVICE_DETECTORS} | settings)
        self.earlier = self.play(*batches or history())

    @property
    def site(self):
        return self.pipeline.context.devices.site(self.gateway)

    def play(self, *batches):
        """The latest alert of each incident that the batches open or make worse."""
        events = []
        for batch in batches:
            events += self.pipeline.process(batch, self.gateway).events + self.pipeline.tick()
        alerts = [change.to_alert(0) for change in events if change.state != "closed"]
        return list({alert.alert_id: alert for alert in alerts}.values())

    def serious(self, *batches):
        return [alert for alert in self.play(*batches) if alert.severity <= Severity.MEDIUM]

    def device(self, address=CAMERA):
        return summarize(self.site, self.site.device_at(pack(address)), stays_on_gateway=True)

    def services(self, address=CAMERA):
        return {(service.destination, service.port): service.state for service in self.device(address).services}
