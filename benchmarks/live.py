"""A running agent, on real brokers: throughput by its CPU time, and memory."""

import sys
import time
from contextlib import contextmanager
from functools import cache
from itertools import islice
from urllib.request import ProxyHandler, build_opener

from benchmarks.measuring import cpu_seconds, peak_mb, row, written_mb
from benchmarks.workload import CACHE
from edgeids_trainer.keys import signing_key
from tests.builders import START, unanswered, zeek_json
from tests.services.brokers import Bus, Kafka, Mosquitto
from tests.services.processes import ROOT, Process, free_port, run, until

BARE_CLIENT = """import sys, time
url, topic, wanted = sys.argv[1], sys.argv[2], int(sys.argv[3])
count, port = 0, int(url.rpartition(":")[2])
def one(*_):
    global count, began
    began = time.process_time() if count == 0 else began
    count += 1
    if count == wanted:
        print("took", time.process_time() - began, flush=True)
if url.startswith("kafka"):
    from kafka import KafkaConsumer
    consumer = KafkaConsumer(topic, bootstrap_servers=f"127.0.0.1:{port}",
                             auto_offset_reset="earliest", metrics_enabled=False)
    print("ready", flush=True)
    for record in consumer:
        one()
import paho.mqtt.client as paho
client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
client.on_message, client.on_subscribe = one, lambda *_: print("ready", flush=True)
client.connect("127.0.0.1", port)
client.subscribe(topic, 1)
client.loop_forever()"""


@contextmanager
def serving(kind, folder):
    (folder := folder / kind.__name__).mkdir()
    server = kind(folder)
    try:
        yield server
    finally:
        server.kill()


@cache
def plain_install():
    """The agent with none of the extras, as on a gateway."""
    uv, folder = [sys.executable, "-m", "uv", "--quiet"], CACHE.absolute() / "agent"
    run(*uv, "venv", "--allow-existing", "--python", sys.executable, folder)
    run(*uv, "pip", "install", "--compile-bytecode", "--python", folder, "-c", ROOT / "requirements.lock", "-e", ROOT)
    return folder / "bin/edgeids"


class Agent:
    """As deployed: with a trust key, samples and metrics."""

    def __init__(self, folder, bus=None, *words, trust=True, wrapper=()):
        self._port, self.bus = free_port(), bus
        signing_key(folder)
        state = ["--state-dir", folder / f"state-{self._port}", "--metrics", f"127.0.0.1:{self._port}"]
        state += ["--trust", folder / "signing-key.pub"] * trust
        where = [*bus.flags, "--name", bus.name, "--group", bus.group] if bus else ["--output", folder / "eve.json"]
        command = [*wrapper, plain_install(), "agent", *state, *where, *words]
        self.process = Process(command, folder / "agent.log").says("connected to" if bus else "is running")
        self.process.says("is running")
        self.pid = self.process.child.pid

    def __enter__(self):
        self.scored()
        return self

    def __exit__(self, *_):
        self.process.kill()
        if self.bus:
            self.bus.close()

    def scored(self):
        text = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self._port}/metrics").read().decode()
        return float(text.partition("\nedgeids_flows_total ")[2].split()[0])

    def rate(self, count, send):
        """Flows for each second of its CPU time."""
        began, wanted = cpu_seconds(self.pid), self.scored() + count
        send()
        until(lambda: time.sleep(0.3) or self.scored() >= wanted, 300, lambda: self.process.log)
        return count / (cpu_seconds(self.pid) - began)


def publish(bus, payloads, window=64):
    client, payloads = bus.client().ready(), iter(payloads)
    while receipts := [client.broker.publish("flows", bus.name, one) for one in islice(payloads, window)]:
        for receipt in receipts:
            client.broker.confirm(receipt, 120)


def in_messages(lines, size):
    return (b"".join(lines[at : at + size]) for at in range(0, len(lines), size))


def brokers(load, folder):
    path = load(1_000_000)
    lines, single = path.read_bytes().splitlines(keepends=True), 60_000
    with Agent(folder, None, "--source", folder / "conn.log") as agent:
        from_file = agent.rate(len(lines), lambda: (folder / "conn.log").symlink_to(path.absolute()))
        row("Source", "Flows a CPU second", "Against", "Peak MB")
        row("file", f"{from_file:,.0f}", "", f"{peak_mb(agent.pid):.0f}")
        written = written_mb(agent.pid)
        agent.process.stop()
        print(f"  ({written:.0f} MB were written, with {len((folder / 'eve.json').read_bytes().splitlines())} alerts)")
        print(f"  (its checkpoint is {next(folder.glob('state-*/windows.zip')).stat().st_size / 1e6:.1f} MB)")
    for kind in (Mosquitto, Kafka):
        with serving(kind, folder) as server:
            with Agent(folder, Bus(server)) as agent:
                rate = agent.rate(len(lines), lambda agent=agent: publish(agent.bus, in_messages(lines, 1000)))
                row(
                    f"{kind.__name__}, 1,000 a message",
                    f"{rate:,.0f}",
                    f"{rate / from_file:.0%} of the file",
                    f"{peak_mb(agent.pid):.0f}",
                )
            bus = Bus(server)
            publish(bus, lines[:1] * (kind is Kafka))
            bare = Process(
                [sys.executable, "-c", BARE_CLIENT, server.url, bus.settings.topic("flows", bus.name), single],
                folder / "bare.log",
            ).says("ready")
            publish(bus, lines[:single], 2000)
            library = single / float(bare.says("took").log.split()[-1])
            bare.kill()
            bus.close()
            with Agent(folder, Bus(server)) as agent:
                rate = agent.rate(single, lambda agent=agent: publish(agent.bus, lines[:single], 2000))
                row(
                    f"{kind.__name__}, one a message",
                    f"{rate:,.0f}",
                    f"{rate / library:.0%} of the bare client's {library:,.0f}",
                    f"{peak_mb(agent.pid):.0f}",
                )


def memory(_, folder):
    def spoofed():
        for at in range(0, 2_000_000, 2000):
            sources = [f"{11 + (one >> 16)}.{one >> 8 & 255}.{one & 255}.9" for one in range(at, at + 2000)]
            yield zeek_json(
                unanswered(2000, gap=1e-4, start=START + at / 1e4, src=sources, dst="192.168.1.5", dport=80)
            )

    row("Agent on MQTT", "Idle MB", "Peak MB under two million spoofed sources", "Alerts")
    with serving(Mosquitto, folder) as server:
        for trust in (False, True):
            with Agent(folder, Bus(server), trust=trust) as agent:
                watcher, idle = agent.bus.watch("alerts"), peak_mb(agent.pid)
                agent.rate(2_000_000, lambda agent=agent: publish(agent.bus, spoofed()))
                row(
                    "with --trust" if trust else "without",
                    f"{idle:.0f}",
                    f"{peak_mb(agent.pid):.0f}",
                    len(watcher.alerts()),
                )
