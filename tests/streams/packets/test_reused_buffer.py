from edgeids_streams.packets.frames import PADDING
from edgeids_streams.packets.reused_buffer import ReusedBuffer


def test_the_unread_bytes_outlast_growth_and_no_earlier_ones_follow_them():
    unread = ReusedBuffer(capacity=8)
    unread.append(b"first,")
    unread.append(b"x" * 500 + b"rest")
    assert unread.padded().data[: unread.size] == b"first," + b"x" * 500 + b"rest"
    unread.drop_first(506)
    unread.append(b"!")
    assert unread.padded().data[: unread.size + len(PADDING)] == b"rest!" + PADDING
