import json
import resource
import signal


def test_a_line_that_did_not_fit_is_taken_back(send, tmp_path):
    path = tmp_path / "eve.json"
    send(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 100, limits[1]))
    try:
        error = send(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert isinstance(error, OSError)
    send(path)
    assert len([json.loads(line) for line in path.read_text().splitlines()]) == 2


def test_a_line_that_a_power_cut_left_unfinished_does_not_spoil_the_next(send, tmp_path):
    path = tmp_path / "eve.json"
    path.write_text('{"timestamp":"20')
    send(path)
    assert json.loads(path.read_text().splitlines()[1])["host"] == "office"
