"""`edgeids test-alert`: sends a made-up alert to each output, and says what came of it."""

import secrets
import time

from edgeids_agent.options import printable
from edgeids_agent.telemetry.health import HEALTH
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, Severity
from edgeids_streams.runtime.errors import DeliveryError, UserError
from edgeids_streams.sinks.outputs import OutputSettings, open_output


def send_test_alert(outputs: OutputSettings, name: str) -> bool:
    """It is a high health alert with no address, so that every filter passes it and no responder acts on it."""
    if not outputs.output:
        raise UserError("give an --output, or the --config of an agent or a trainer that has one")
    alert = Alert(
        alert_id=secrets.token_hex(8),
        class_name=HEALTH.class_name,
        severity=Severity.HIGH,
        time=time.time(),
        gateway=name,
        signature="edgeids: test",
        signature_id=HEALTH.signature_id,
        category=HEALTH.category,
        reason="this is a test of the output, and nothing is wrong",
    )
    all_sent = True
    for number, url in enumerate(outputs.output, 1):
        label = f"output {number}"
        try:
            output = open_output(url, outputs)
            label = output.label
            output.send(eve.encode(alert)).result()
            print(f"sent   {label}")
        except (UserError, DeliveryError, OSError) as error:
            print(printable(f"WRONG  {label}: {error}"))
            all_sent = False
    return all_sent
