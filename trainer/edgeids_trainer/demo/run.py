"""`edgeids demo`: the real commands, as separate processes, on an embedded broker and made-up traffic."""

import asyncio
import logging
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.text import Text

from edgeids_agent.cli.replay import publish
from edgeids_streams import brokers
from edgeids_streams.brokers.interface import BrokerSettings, Session, Subscription
from edgeids_streams.protocol import eve, messages
from edgeids_streams.protocol.alert import OPEN, RETRACTED, Alert, Severity
from edgeids_streams.protocol.messages import Status
from edgeids_streams.protocol.topics import ALERTS, STATUS
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.errors import UserError, missing_extra
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.runtime.timers import stop_signals
from edgeids_trainer.demo import quiet_story, story

NAME = "demo-gateway"
TIMEOUT_SECONDS = 180
_COLOURS = {Severity.HIGH: "bold red", Severity.MEDIUM: "yellow", Severity.LOW: "dim"}
T = TypeVar("T")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _start_broker(port: int) -> None:
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise missing_extra("demo", "The demo") from None
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)

    async def serve() -> None:
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        await Broker(
            {"listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}, "plugins": plugins}
        ).start()
        started.set()
        await asyncio.Event().wait()

    started = threading.Event()
    threading.Thread(target=lambda: asyncio.run(serve()), daemon=True).start()
    started.wait(30)


class _Demo:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder = folder
        self._stack = stack
        self._stopping = stop_signals()
        self._screen = Console(highlight=False, soft_wrap=True)
        self._inbox = Inbox()
        self._alerts: list[Alert] = []
        self._version = 0
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        port = _free_port()
        _start_broker(port)
        self._broker = BrokerSettings(f"mqtt://127.0.0.1:{port}?version=3.1.1")
        session = Session("demo-viewer", [Subscription(ALERTS, NAME), Subscription(STATUS, NAME)], durable=False)
        viewer = brokers.connect(self._broker, session, self._inbox, Problems())
        stack.callback(viewer.close)
        viewer.wait_until_connected()

    def _command(self, *words: str, state: str = "trainer") -> list[str]:
        return [
            sys.executable,
            "-m",
            "edgeids_agent",
            *words,
            "--broker",
            self._broker.url,
            "--state-dir",
            str(self._folder / state),
        ]

    def _start(self, role: str, *words: str) -> None:
        with (self._folder / f"{role}.log").open("wb") as log:
            child = subprocess.Popen(self._command(role, *words, state=role), stderr=log, start_new_session=True)
        self._children[role] = child
        self._stack.callback(child.wait)
        self._stack.callback(child.terminate)

    def _say(self, text: str) -> None:
        self._screen.print(Text("\n" + text, "bold"))

    def _until(self, test: Callable[[], T | None], what: str, timeout: float = TIMEOUT_SECONDS) -> T:
        """Prints alerts as they come."""
        deadline = time.monotonic() + timeout
        while not (found := test()):
            if self._stopping():
                raise SystemExit
            if time.monotonic() > deadline or any(child.poll() is not None for child in self._children.values()):
                logs = " ".join((self._folder / f"{role}.log").read_text()[-600:] for role in self._children)
                raise UserError(f"the demo gave up waiting for {what}. {logs}")
            for delivery in self._inbox.take(0.1):
                if delivery.channel == STATUS:
                    self._version = messages.parse(delivery.content, Status).model_version
                else:
                    self._show(eve.decode(delivery.content))
                if delivery.done:
                    delivery.done()
        return found

    def _show(self, alert: Alert) -> None:
        self._alerts.append(alert)
        if alert.state in (OPEN, RETRACTED):
            word = "alert" if alert.state == OPEN else alert.state
            head = Text(f"  {word:<10}{alert.class_name:<21}{alert.src_ip:<15}", _COLOURS[alert.severity])
            self._screen.print(head, Text(alert.reason))

    def _play(self, flows: Flows, last_offender: str) -> list[Alert]:
        """Alerts come in order, so once the last offender is named there are no more to wait for."""
        before = len(self._alerts)
        publish([flows], NAME, None, self._broker)
        self._until(lambda: any(alert.src_ip == last_offender for alert in self._alerts[before:]), "an alert")
        return [alert for alert in self._alerts[before:] if alert.state == OPEN]

    def _start_trainer(self) -> Path:
        """Gives the path of its public key."""
        address = f"127.0.0.1:{_free_port()}"
        self._start("trainer", "--console", address)
        self._until(lambda: "connected" in (self._folder / "trainer.log").read_text(), "the trainer")
        token_file = self._folder / "trainer/console-token"
        self._until(token_file.exists, "the console")
        self._screen.print(f"  The console is at http://{address}/ and its token is {token_file.read_text().strip()}")
        return self._folder / "trainer/signing-key.pub"

    def run(self, stay: bool) -> None:
        learns = bool(find_spec("tensorflow") and find_spec("flask"))
        parts = "an agent and a trainer" if learns else "and an agent"
        self._say(f"Starting a broker on {self._broker}, {parts}")
        trust = ["--trust", str(self._start_trainer())] if learns else []
        self._start("agent", "--name", NAME, "--metrics", "off", "--no-quieting", *trust)
        first = self._until(lambda: self._version, "the agent")
        quiet_start = time.time() - quiet_story.SECONDS
        morning, afternoon = story.acts(quiet_start)
        self._say(f"Sending {len(morning):,} flows from a small network, on which three devices attack")
        alerts = self._play(morning, story.FLOODER)
        if learns:
            self._correct(next(alert for alert in alerts if alert.src_ip == story.METER), first, afternoon)
        else:
            self._say("With the `trainer` extra installed, the demo goes on to correct an alert and retrain.")
        self._quiet_attack(quiet_start)
        if stay:
            self._say("Still running. Press Ctrl-C to stop.")
            self._until(lambda: None, "nothing", float("inf"))

    def _quiet_attack(self, start: float) -> None:
        self._say(
            f"A quiet attack: the thermostat {quiet_story.THERMOSTAT} and the camera {quiet_story.CAMERA} "
            "poll over HTTPS with the very same flows, and then the camera sends a file in DNS questions"
        )
        before = len(self._alerts)
        publish(quiet_story.act(start), NAME, None, self._broker)

        def classes_of(host: str) -> set[str]:
            return {alert.class_name for alert in self._alerts[before:] if alert.src_ip == host}

        self._until(lambda: classes_of(quiet_story.CAMERA) >= {"command-and-control", "dns-tunnel"}, "the camera")
        if classes_of(quiet_story.THERMOSTAT):
            raise UserError("the agent flagged the thermostat")
        self._say("The thermostat polls a name that it looked up, and raises nothing. The camera's server has no name.")

    def _correct(self, mistake: Alert, first: int, afternoon: Flows) -> None:
        self._say(
            f"{story.METER} is a meter that reports to its vendor. "
            f"Correcting: edgeids feedback benign --alert {mistake.alert_id}"
        )
        began = time.monotonic()
        answer = subprocess.run(
            self._command("feedback", "benign", "--alert", mistake.alert_id),
            capture_output=True,
            text=True,
        )
        self._screen.print("  " + (answer.stdout or answer.stderr).strip())
        self._until(lambda: self._version > first, "a new model")
        self._say(
            f"{time.monotonic() - began:.0f} s later the agent runs model version {self._version}, retrained and signed"
        )
        self._say(f"Sending {len(afternoon):,} more flows: the meter goes on, and {story.BOT} becomes a bot")
        if any(alert.src_ip == story.METER for alert in self._play(afternoon, story.BOT)):
            raise UserError("the new model still flags the meter")
        self._say("The meter raises nothing now, by the model alone, and the bot is still caught.")


def run_demo(stay: bool) -> None:
    with ExitStack() as stack:
        _Demo(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edgeids-demo-"))), stack).run(stay)
