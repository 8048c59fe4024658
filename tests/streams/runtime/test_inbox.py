from edgeids_streams.runtime.inbox import MAX_BYTES, MIN_WINDOW, Delivery, Inbox

RECORD = Delivery("flows", "gw", b"record")
NEVER = 3600


def gathering(count, size=1):
    inbox = Inbox(gather_seconds=NEVER)
    for _ in range(count):
        inbox.put(RECORD, size, may_gather=True)
    return inbox


def test_a_trickle_waits_and_outlasts_a_wake():
    inbox = gathering(2)
    inbox.wake()
    assert inbox.take(NEVER) == [] == inbox.take(0.01)
    inbox.gather_seconds = 0.02
    assert inbox.take(NEVER) == [RECORD] * 2


def test_another_message_or_a_full_inbox_ends_the_wait():
    inbox = gathering(2)
    inbox.put(Delivery("labels", "gw", b"label"), 1)
    assert len(inbox.take(0)) == 3
    assert gathering(1, MAX_BYTES).take(0) == [RECORD]


def test_a_broker_that_waits_for_acknowledgements_is_not_kept_waiting():
    inbox = Inbox(gather_seconds=NEVER)
    for _ in range(3):
        for _ in range(2 * MIN_WINDOW):
            inbox.put(RECORD, 1, may_gather=True)
        assert len(inbox.take(60)) == 2 * MIN_WINDOW
    for _ in range(MIN_WINDOW):  # Fewer than its window, so it has simply had no more to send.
        inbox.put(RECORD, 1, may_gather=True)
    assert inbox.take(0.05) == []
