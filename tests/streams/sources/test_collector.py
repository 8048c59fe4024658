import socket

import pytest

from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.inbox import Inbox
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.sources import collector
from edgeids_streams.sources.collector import Collector, ExporterList
from edgeids_streams.sources.source import SourceContext
from tests.datagrams import CLIENT, data, ipfix, record, reply, summary, template
from tests.services.processes import free_port, until


def test_the_narrowest_network_sets_the_rate():
    listed = ExporterList(["10.0.0.0/8,sampling=100", "10.0.0.1,sampling=1", "192.168.1.1"])
    assert [listed.sampling(address) for address in ("10.0.0.1", "10.0.0.2", "192.168.1.1")] == [1, 100, None]
    assert "192.168.1.1" in listed and "127.0.0.1" not in listed
    with pytest.raises(UserError, match="sampling=100"):
        ExporterList(["10.0.0.1,sampling=0"])


def test_two_sockets_of_one_host_keep_their_templates_and_a_capped_buffer_is_reported(monkeypatch):
    monkeypatch.setattr(collector, "SOCKET_BYTES", 2**31 - 1)
    port = free_port()
    context = SourceContext("gw", InputSpec("flows"), Inbox(), Problems())
    source = Collector(f"netflow://127.0.0.1:{port}", context, None, ["127.0.0.1,sampling=2"])
    reordered = dict(reversed(reply().items()))
    with socket.socket(type=socket.SOCK_DGRAM) as first, socket.socket(type=socket.SOCK_DGRAM) as second:
        for write in (template, data):
            first.sendto(ipfix(write(record())), ("127.0.0.1", port))
            second.sendto(ipfix(write(reordered)), ("127.0.0.1", port))
    source.start()
    (delivery,) = until(lambda: context.inbox.take(0.1))
    source.stop()
    assert summary(delivery.content) == [(CLIENT, 20, 14, False)]
    assert "net.core.rmem_max" in context.problems.first["capped_buffers"]
