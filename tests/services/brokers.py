"""Real brokers on loopback: Mosquitto, HiveMQ CE, and Apache Kafka as a single KRaft node."""

import getpass
import json
import secrets

import trustme

from edgeids_streams import brokers
from edgeids_streams.brokers.interface import BrokerSettings, Session, Subscription
from edgeids_streams.protocol.topics import CHANNELS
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

    account = "trainer"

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


class PlainMosquitto(Process):
    """Mosquitto's own defaults, so with no persistence, and any further lines of configuration."""

    def __init__(self, folder, *lines):
        need("mosquitto")
        self.folder = folder
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        basics = [f"listener {self.port} 127.0.0.1", "allow_anonymous true", f"user {getpass.getuser()}"]
        (folder / "mosquitto.conf").write_text("\n".join([*basics, *lines, ""]))
        super().__init__(["mosquitto", "-c", folder / "mosquitto.conf"], folder / "mosquitto.log")

    def start(self):
        super().start()
        return self.says(" running")


def java(jars):
    """The command that starts a small, quick JVM with a folder of .cache as its class path."""
    need("java")
    folder = ROOT / ".cache" / jars
    if not list(folder.glob("*.jar")):
        lacking(f"there are no jars in .cache/{jars}; `make test` fetches them")
    options = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    return ["java", *options, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{folder}/*"]


class HiveMq(Process):
    """HiveMQ's defaults, with its Receive Maximum of 10, but for a packet limit of 128 KB as AWS IoT has."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        (folder / "config.xml").write_text(f"""<hivemq>
            <listeners>
                <tcp-listener><port>{self.port}</port><bind-address>127.0.0.1</bind-address></tcp-listener>
            </listeners>
            <mqtt><packets><max-packet-size>131072</max-packet-size></packets></mqtt>
            <persistence><mode>in-memory</mode></persistence>
            <anonymous-usage-statistics><enabled>false</enabled></anonymous-usage-statistics>
        </hivemq>""")
        command = [*java("hivemq"), ROOT / "tests/services/HiveMq.java", folder]
        super().__init__(command, folder / "hivemq.log", cwd=folder)

    def start(self):
        super().start()
        return self.says("HiveMQ is running", 120)


class Kafka(Process):
    """Anybody may do anything on the plain port. The secure one checks ACLs, for all but `account`."""

    account = "tester"

    def __init__(self, folder):
        self.folder, (self.port, secure, controller) = folder, (free_port() for _ in range(3))
        issued = certificates(folder)
        import cryptography.hazmat.primitives.serialization as pem

        key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
        key = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        (folder / "keystore.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
        listeners = f"PLAINTEXT://127.0.0.1:{self.port},SASL_SSL://127.0.0.1:{secure}"
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_tester="{PASSWORD}";'
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        settings = f"""process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@127.0.0.1:{controller}
            controller.listener.names=CONTROLLER
            listeners={listeners},CONTROLLER://127.0.0.1:{controller}
            advertised.listeners={listeners}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram}
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:tester
            listener.name.sasl_ssl.plain.sasl.jaas.config={login}
            ssl.keystore.type=PEM
            ssl.keystore.location={folder}/keystore.pem
            log.dirs={folder}/logs
            num.partitions=4
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            group.initial.rebalance.delay.ms=0"""
        (folder / "kafka.properties").write_text(settings)
        run(
            *java("kafka"),
            "kafka.tools.StorageTool",
            "format",
            "-t",
            "q1Sh-9_ISia_zwGINzRvyQ",
            "-c",
            folder / "kafka.properties",
        )
        self.url, self.secure_url = f"kafka://127.0.0.1:{self.port}", f"kafkas://127.0.0.1:{secure}"
        super().__init__([*java("kafka"), "kafka.Kafka", folder / "kafka.properties"], folder / "kafka.log")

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
        # HiveMQ sends no more until all that it has sent is acknowledged.
        found.acknowledges = isinstance(self.server, HiveMq)
        self._clients.append(found)
        return found

    def watch(self, *channels):
        return self.client(*map(Subscription, channels)).ready()

    def close(self):
        for client in self._clients:
            client.close()


class Client:
    acknowledges = False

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
        for delivery in self.inbox.take(0):
            self.received.append(delivery)
            if self.acknowledges and delivery.done:
                delivery.done()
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
