import os

import pytest
from hypothesis import settings

from tests.builders import csv_text, table
from tests.services.brokers import Bus, Kafka, Mosquitto
from tests.services.browser import browser, page  # noqa: F401
from tests.services.processes import DATA, EDGEIDS, Process, edgeids

os.environ["PATH"] += ":/usr/sbin:/sbin"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Tests start hundreds of processes.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SLOWEST = (
    "tests/trainer/recipes/",
    "tests/system/test_fleet.py",
    "tests/system/test_setup.py",
    "tests/system/test_rollout.py",
    "tests/system/",
    "tests/trainer/",
    "tests/upgrade/",
)


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order, so that none is left with a slow one at the end."""

    def rank(item):
        return next((at for at, start in enumerate(SLOWEST) if item.nodeid.startswith(start)), len(SLOWEST))

    items.sort(key=rank)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the public data is not here; name its folder in EDGEIDS_DATA")
    return DATA


@pytest.fixture(scope="session")
def mosquitto(tmp_path_factory):
    server = Mosquitto(tmp_path_factory.mktemp("mosquitto"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    server = Kafka(tmp_path_factory.mktemp("kafka"))
    yield server
    server.kill()


@pytest.fixture(params=["mosquitto", "kafka"])
def bus(request):
    found = Bus(request.getfixturevalue(request.param))
    yield found
    found.close()


on_mqtt = pytest.mark.parametrize("bus", ["mosquitto"], indirect=True)
on_kafka = pytest.mark.parametrize("bus", ["kafka"], indirect=True)


@pytest.fixture
def fleet(tmp_path):
    from tests.fleet import Fleet

    made = Fleet(tmp_path)
    yield made
    made.close()


@pytest.fixture
def spawn(tmp_path):
    started = []

    def start(*command, **options):
        started.append(Process(command, tmp_path / f"process-{len(started)}.log", **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
    for process in started:
        assert "Traceback" not in process.log, process.log


@pytest.fixture
def agent(spawn, tmp_path):
    """Starts an agent, on a bus if given one, and waits until it is ready."""

    def start(*words, bus=None, name=None, ready=True):
        name = name or (bus.name if bus else "gw")
        shared = [*bus.flags, "--group", bus.group] if bus else []
        process = spawn(
            *EDGEIDS, "agent", "--name", name, "--state-dir", tmp_path / name, "--metrics", "off", *shared, *words
        )
        return process.says("connected to" if bus else "is running") if ready else process

    return start


@pytest.fixture
def trainer(spawn, tmp_path):
    def start(bus, *words):
        state = ["--state-dir", tmp_path / "trainer", *bus.flags]
        process = spawn(*EDGEIDS, "trainer", *state, "--group", bus.group, "--console", "off", *words)
        process.flags, process.folder = state, tmp_path / "trainer"
        process.trust = ["--trust", process.folder / "signing-key.pub"]
        return process.says("connected to")

    return start


@pytest.fixture(scope="session")
def table_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    (folder / "train.csv").write_text(csv_text(table()))
    edgeids("train", folder / "train.csv", "--recipe", "mdpca-dbn", "--epochs", "15", "-o", folder / "table.bundle")
    return folder / "table.bundle"
