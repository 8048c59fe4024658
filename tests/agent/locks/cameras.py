"""A camera that has settled: it posts to its cloud, streams to a viewer, and announces itself."""

from edgeids_agent.devices import requests
from edgeids_streams.protocol.devices import DeviceRequest
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.names import Lookup, Names
from tests.builders import START, flows, pipeline, together, unanswered

CAMERA, VIEWER, CLOUD = "192.168.1.40", "192.168.1.41", "203.0.113.40"
CLOUD_NAME = "api.camera-maker.com"
LATER = START + 3 * 86400


class Camera:
    def __init__(self, hours=48):
        self.pipeline = pipeline()
        self.look_up(CLOUD_NAME, CLOUD, START)
        traffic = together(
            flows(hours, 3600, src=CAMERA, dst=CLOUD),
            flows(hours, 3600, src=VIEWER, dst=CAMERA, dport=554),
            unanswered(hours, gap=3600, src=CAMERA, dst="239.255.255.250", dport=1900, proto=17),
        )
        self.pipeline.process(traffic)
        self.site = self.pipeline.context.devices.site("")
        self.device = self.site.device_at(pack(CAMERA))

    def look_up(self, name, address, time=LATER):
        asked = {"client": pack(CAMERA), "resolver": pack("192.168.1.1"), "query_type": 1, "response_code": 0}
        self.pipeline.process(Names(lookups=[Lookup(time=time, name=name, answers=(pack(address),), **asked)]))

    def ask(self, action, **details):
        return requests.carry_out(self.site, self.device, DeviceRequest(action=action, device=CAMERA, **details))

    def incidents_for(self, batch):
        return [event.incident for event in self.pipeline.process(batch).events]
