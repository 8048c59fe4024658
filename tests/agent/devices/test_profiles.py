from edgeids_agent.devices.device import DAY, HOUR
from edgeids_streams.records.names import Names
from tests import builders
from tests.builders import START, calling_home, flows, labelled, together
from tests.plant import CAMERA, CLOUD, ELSEWHERE, NOW, RESOLVER, TIME_SERVER, Plant, event, lookup, regularly, routine


def test_a_profile_is_exact():
    camera = Plant().device()
    by_destination = {service.destination: service for service in camera.services}
    assert set(by_destination) == {"example.com", RESOLVER, TIME_SERVER}
    cloud = by_destination["example.com"]
    assert (cloud.flows, cloud.bytes_sent, cloud.bytes_received, cloud.period) == (360, 360 * 1500, 360 * 6000, 300)
    assert sum(hour.flows for hour in camera.traffic) == 3 * 360
    assert len(camera.traffic) == 31


def test_only_the_latest_hours_of_traffic_are_kept():
    plant = Plant()
    plant.play(routine(NOW, NOW + 2 * DAY))
    traffic = plant.device().traffic
    assert len(traffic) == 48
    assert {hour.flows for hour in traffic[:-1]} == {36}


def test_with_no_names_a_rotating_service_widens_on_its_port_alone():
    servers = [f"52.{number // 12}.0.1" for number in range(360)]
    plant = Plant(regularly(src=CAMERA, dst=servers, dport=8883))
    assert plant.earlier + plant.play(event(dport=8883)) == []
    assert len(plant.serious(event(dport=443, after=20))) == 1


def test_a_device_settles_only_once_new_services_have_stopped():
    late = flows(3, gap=60, start=START + 23 * HOUR, src=CAMERA, dst=CLOUD, dport=[21, 22, 25])
    plant = Plant(together(routine(until=START + 26 * HOUR), late))
    assert plant.device().state == "learning"
    plant.play(routine(START + 26 * HOUR, NOW))
    assert plant.device().state == "settled"


def test_a_laptop_never_settles():
    plant = Plant(regularly(src=CAMERA, dst=[f"{11 + number % 80}.0.0.1" for number in range(360)]))
    assert plant.device().state == "general-purpose"
    assert plant.play(event(dport=22)) == []


def test_what_happens_under_an_incident_is_not_learnt():
    scorer = builders.StandInScorer()
    bot = labelled(calling_home(CAMERA, start=START + HOUR), "command-and-control")
    traffic = together(routine(), bot)
    scorer.labels = traffic.label.clip(0).astype("int16")
    assert Plant(traffic, scorer=scorer).services()[ELSEWHERE, 4444] == "suspect"


def test_a_rotating_pool_does_not_push_out_the_name_of_a_long_connection():
    plant = Plant()
    plant.play(Names.join([lookup("pool.ntp.org", f"100.1.{number // 250}.{number % 250}") for number in range(900)]))
    assert plant.play(event(dst=CLOUD)) == []


def test_a_habit_learnt_by_address_survives_the_arrival_of_names():
    assert Plant(routine()).play(lookup("api.example.com", CLOUD), event(dst=CLOUD)) == []
