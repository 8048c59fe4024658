"""Real brokers on loopback: Mosquitto, and Apache Kafka as a single KRaft node."""

import getpass
import json
import secrets

import trustme

from edgeids_streams import brokers
from edgeids_streams.brokers.interface import CHANNELS, BrokerSettings, Session, Subscription
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems
from tests.services.processes import ROOT, Process, free_port, lacking, listening, need, run, until

PASSWORD = "correct-horse"


def certificates(folder):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "broker.pem")
    issued.private_key_pem.write_to_path(folder / "broker.key")
    return issued


class Mosquitto(Process):
    """The shipped configuration on one port, and an open listener beside it unless `guarded`."""

    def __init__(self, folder, guarded=False):
        need("mosquitto")
        self.folder, self.port, self.secure_port = folder, free_port(), free_port()
        certificates(folder)
        text = (
            (ROOT / "edge_config/mosquitto/mosquitto.conf").read_text().replace("8883", f"{self.secure_port} 127.0.0.1")
        )
        text = text.replace("/etc/mosquitto/certs", str(folder)).replace("/etc/mosquitto", str(folder))
        (folder / "acl").write_text(
            (ROOT / "edge_config/mosquitto/acl").read_text() if guarded else "user trainer\ntopic #\n"
        )
        run("mosquitto_passwd", "-b", "-c", folder / "passwords", "trainer", PASSWORD)
        if not guarded:
            text = f"per_listener_settings true\n{text}listener {self.port} 127.0.0.1\nallow_anonymous true\n"
        (folder / "mosquitto.conf").write_text(f"{text}user {getpass.getuser()}\npersistence_location {folder}/\n")
        self.url, self.secure_url = f"mqtt://127.0.0.1:{self.port}", f"mqtts://127.0.0.1:{self.secure_port}"
        super().__init__(["mosquitto", "-c", folder / "mosquitto.conf"], folder / "mosquitto.log")

    def start(self):
        super().start()
        return self.says(" running")


class Kafka(Process):
    def __init__(self, folder):
        need("java")
        jars = ROOT / ".cache/kafka"
        if not list(jars.glob("kafka_*.jar")):
            lacking("Apache Kafka is not in .cache/kafka; `make test` fetches it")
        self.folder, (self.port, secure, controller) = folder, (free_port() for _ in range(3))
        issued = certificates(folder)
        import cryptography.hazmat.primitives.serialization as pem

        key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
        key = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        (folder / "keystore.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
        listeners = f"PLAINTEXT://127.0.0.1:{self.port},SASL_SSL://127.0.0.1:{secure}"
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_trainer="{PASSWORD}";'
        settings = f"""process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@127.0.0.1:{controller}
            controller.listener.names=CONTROLLER
            listeners={listeners},CONTROLLER://127.0.0.1:{controller}
            advertised.listeners={listeners}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
            sasl.enabled.mechanisms=PLAIN
            listener.name.sasl_ssl.plain.sasl.jaas.config={login}
            ssl.keystore.type=PEM
            ssl.keystore.location={folder}/keystore.pem
            log.dirs={folder}/logs
            num.partitions=4
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            group.initial.rebalance.delay.ms=0"""
        (folder / "kafka.properties").write_text(settings)
        java = [
            "java",
            "-Xmx512m",
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-cp",
            f"{jars}/*",
        ]
        run(
            *java,
            "kafka.tools.StorageTool",
            "format",
            "-t",
            "q1Sh-9_ISia_zwGINzRvyQ",
            "-c",
            folder / "kafka.properties",
        )
        self.url, self.secure_url = f"kafka://127.0.0.1:{self.port}", f"kafkas://127.0.0.1:{secure}"
        super().__init__([*java, "kafka.Kafka", folder / "kafka.properties"], folder / "kafka.log")

    def start(self):
        super().start()
        until(lambda: listening(self.port), 120, lambda: self.log)
        return self


class Bus:
    """One test's own topics and names on a broker."""

    def __init__(self, server):
        self.server, self.tag = server, secrets.token_hex(3)
        pattern = "t{}.{}" if isinstance(server, Kafka) else "t{}/{}/{{name}}"
        self.settings = BrokerSettings(server.url, topics={one: pattern.format(self.tag, one) for one in CHANNELS})
        self.name, self.group = f"gw-{self.tag}", f"group-{self.tag}"
        self.flags = [
            "--broker",
            server.url,
            *(f"--topic={one}={topic}" for one, topic in self.settings.topics.items()),
        ]
        self._clients = []

    def client(self, *subscriptions, name=None, settings=None):
        found = Client(settings or self.settings, name or secrets.token_hex(4), subscriptions)
        self._clients.append(found)
        return found

    def watch(self, *channels):
        return self.client(*map(Subscription, channels)).ready()

    def close(self):
        for client in self._clients:
            client.close()


class Client:
    def __init__(self, settings, name, subscriptions):
        self.inbox, self.problems, self.received = Inbox(), Problems(), []
        self.broker = brokers.connect(settings, Session(f"test-{name}", subscriptions), self.inbox, self.problems)
        self._closed = False

    def ready(self):
        self.broker.wait_until_connected(60)
        return self

    def send(self, channel, name, payload, retain=False):
        self.broker.confirm(self.broker.publish(channel, name, payload, retain), 60)

    def deliveries(self, channel):
        self.received += self.inbox.take(0)
        return [one for one in self.received if one.channel == channel]

    def messages(self, channel):
        return [json.loads(one.content) for one in self.deliveries(channel)]

    def alerts(self, **wanted):
        """Each alert's fields and metadata, flat."""
        flat = [
            one | {key: value[0] for key, value in one["alert"]["metadata"].items()} for one in self.messages("alerts")
        ]
        return [one for one in flat if wanted.items() <= one.items()]

    def status(self):
        return next(reversed(self.messages("status")), {})

    def close(self):
        if not self._closed:
            self._closed = True
            self.inbox.close()
            self.broker.close()
