import msgspec

from edgeids_agent.devices.summaries import summarize_site, surroundings
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.protocol.devices import MAX_SERVICES, DeviceSummary
from edgeids_streams.records.names import Names
from tests.builders import START, flows, together
from tests.plant import CAMERA, NOW, PLC, RESOLVER, SMALL_UDP, Plant, event, lookup, regularly

LAPTOP = "192.168.7.50"


def after_browsing(count):
    servers = [f"{11 + number}.1.1.1" for number in range(count)]
    names = [lookup(f"private{number}.com", server, client=LAPTOP, time=START) for number, server in enumerate(servers)]
    questions = regularly(until=START + 900, src=LAPTOP, dst=RESOLVER, dport=53, **SMALL_UDP)
    return Plant(Names.join(names), together(questions, flows(count, src=LAPTOP, dst=servers)))


def test_browsing_stays_on_the_gateway_even_before_the_laptop_is_recognised():
    for count, state in ((3, "learning"), (30, "general-purpose")):
        plant = after_browsing(count)
        (laptop,) = [device for device in summarize_site(plant.site) if device.id == LAPTOP]
        assert laptop.state == state
        assert [service.destination for service in laptop.services] == [RESOLVER]
        assert laptop.services_left_out > 0
        assert ("private0.com", 443) in plant.services(LAPTOP)


def test_of_a_laptops_browsing_only_the_incidents_own_destination_leaves():
    flow = ExampleFlow(src=LAPTOP, dst="11.1.1.1", proto=6, dport=443, start=START)
    around = surroundings(after_browsing(30).site, "id", flow, START, about_victim=False)
    assert {service.destination for service in around.services} == {RESOLVER, "private0.com"}


def test_surroundings_hold_only_what_was_in_use_around_then():
    plant = Plant()
    plant.play(event(dst=PLC, dport=502, after=9000))
    flow = ExampleFlow(src=CAMERA, dst=PLC, proto=6, dport=502, start=NOW + 9000)
    around = surroundings(plant.site, "id", flow, flow.start, about_victim=False)
    assert [(service.destination, service.state) for service in around.services] == [(PLC, "new")]


def test_a_summary_fits_its_message():
    plant = Plant(flows(100, src=CAMERA, dst=PLC, dport=list(range(1, 101))), flows(src=CAMERA, start=START + 7200))
    plant.play(flows(100, start=START + 7300, src=CAMERA, dst=PLC, dport=list(range(1, 101))))
    devices = msgspec.json.decode(msgspec.json.encode(summarize_site(plant.site)), type=list[DeviceSummary])
    assert max(len(device.services) for device in devices) == MAX_SERVICES
