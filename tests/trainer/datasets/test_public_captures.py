from edgeids_streams.records.flows import FLOW_CLASSES
from edgeids_trainer.datasets.public_captures import training_captures


def test_the_irc_bot_is_labelled_as_one_and_no_field_attack_is_trained_on(data):
    captures = {capture.name: capture for capture in training_captures(data)}
    flows = captures["iot23-42-1"].flows
    assert set(flows.label[flows.dport == 4975].tolist()) == {FLOW_CLASSES.index("command-and-control")}
    from_field = [name for name, capture in captures.items() if capture.path.parent.name == "field"]
    assert from_field and all(name.startswith("benign-") for name in from_field)
