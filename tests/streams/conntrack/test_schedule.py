from edgeids_streams.conntrack.schedule import ListingSchedule


def listing_times(changes, cpu_seconds=0.01):
    schedule = ListingSchedule()
    times = []
    for now in range(61):
        if now in changes:
            schedule.note_change(now)
        if schedule.is_due(now):
            schedule.note_listing(now, cpu_seconds)
            times.append(now)
    return times


def test_an_unchanged_table_is_listed_seldom():
    assert listing_times(changes=()) == [0, 25, 50]


def test_a_new_connection_is_listed_at_once_and_until_it_would_count_as_quiet():
    assert listing_times(changes={12}) == [0, 12, 17, 22, 27, 52]


def test_a_changing_table_is_listed_every_five_seconds_or_less_often_if_that_is_costly():
    assert listing_times(changes=range(61)) == list(range(0, 61, 5))
    assert listing_times(changes=range(61), cpu_seconds=1) == [0, 15, 30, 45, 60]
