from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, Severity
from edgeids_trainer.store import incidents
from edgeids_trainer.store.database import Store


def test_ended_and_mild_incidents_are_pruned_before_an_older_open_high_one(tmp_path):
    store = Store(tmp_path, create=True)
    oldest_first = ["open HIGH", "open LOW", "closed HIGH", "closed LOW", "retracted LOW"]
    for name in oldest_first:
        state, severity = name.split()
        alert = Alert(alert_id=name, class_name="scan", severity=Severity[severity], state=state, time=0)
        incidents.record(store, "gw", alert, eve.encode(alert))
    pruned = []
    for rows in (4, 3, 2, 1):
        incidents.prune(store, rows, days=90)
        pruned += [name for name in oldest_first if name not in pruned and not incidents.find(store, name)]
    assert pruned == ["closed LOW", "retracted LOW", "closed HIGH", "open LOW"]
