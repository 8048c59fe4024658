"""Starting and watching the real programs that tests need."""

import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("EDGEIDS_DATA", ROOT.parent / "shared/data"))
EDGEIDS = [sys.executable, "-m", "edgeids_agent"]
PORTS = range(12000, 32000)  # Below those that the kernel gives to outgoing connections.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = PORTS[_WORKER :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))]
_ports = itertools.cycle(random.SystemRandom().sample(_OWN_PORTS, len(_OWN_PORTS)))


def lacking(reason):
    """In CI a missing part is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(*commands):
    for command in commands:
        if not shutil.which(command):
            lacking(f"{command} is not installed")


def free_port():
    """No outgoing connection and no other worker can take it while its server starts, or is down."""
    while listening(port := next(_ports)):
        pass
    return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(test, seconds=60, explain=str):
    deadline = time.monotonic() + seconds
    while not (found := test()):
        assert time.monotonic() < deadline, f"gave up waiting. {explain()}"
        time.sleep(0.02)
    return found


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def edgeids(*words, **options):
    done = run(*EDGEIDS, *words, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Process:
    """A program in a process group of its own, with its output in a file."""

    def __init__(self, command, log, **options):
        self._command, self._log, self._options = list(map(str, command)), log, options
        self.start()

    def start(self):
        with self._log.open("wb") as file:
            self.child = subprocess.Popen(
                self._command, stdout=file, stderr=file, start_new_session=True, **self._options
            )
        return self

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def says(self, text, seconds=60):
        until(lambda: text in self.log or self.child.poll() is not None, seconds, lambda: self.log)
        assert text in self.log, self.log
        return self

    def stop(self):
        self.child.terminate()
        return self.child.wait(30)

    def kill(self):
        try:
            os.killpg(self.child.pid, signal.SIGKILL)
        except ProcessLookupError:
            return
        finally:
            self.child.wait()

    def peak_mb(self):
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024
