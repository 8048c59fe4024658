"""The inputs of the model that finds tunnels over DNS and ICMP from flows alone, by their packets' sizes and rate."""

from typing import NamedTuple

import numpy as np

from edgeids_models.features.matrix import Features

MIN_PACKETS = 30  # Fewer than these say nothing, in one flow or over many.
# Short flows add up only from these sizes, which ordinary questions and pings seldom reach.
MIN_QUESTION_BYTES = 130
MIN_ECHO_BYTES = 100

NAMES = (
    *("icmp", "flows", "packets", "packets_per_minute", "replies_per_request"),
    *("request_size", "reply_size", "size_difference", "requests_vary", "replies_vary"),
)


class Totals(NamedTuple):
    """For each conversation, of one long flow or of many short ones. Bytes are as over IPv4."""

    icmp: np.ndarray
    flows: np.ndarray
    seconds: np.ndarray
    requests: np.ndarray
    replies: np.ndarray
    request_bytes: np.ndarray
    reply_bytes: np.ndarray


def describe(totals: Totals) -> Features:
    requests = np.maximum(totals.requests, 1)
    replies = np.maximum(totals.replies, 1)
    request_size = totals.request_bytes / requests
    reply_size = totals.reply_bytes / replies
    columns = {
        "icmp": totals.icmp,
        "flows": np.minimum(totals.flows, 10_000),
        "packets": np.minimum(requests, 100_000),
        "packets_per_minute": np.minimum(60 * requests / np.maximum(totals.seconds, 1), 100_000),
        "replies_per_request": np.minimum(totals.replies / requests, 3),
        "request_size": np.minimum(request_size, 1500),
        "reply_size": np.minimum(reply_size, 1500),
        "size_difference": np.minimum(10 * np.abs(reply_size - request_size) * (totals.replies > 0), 15_000),
        # Packets of one size, as every ping sends, add up to a multiple of their number.
        "requests_vary": totals.request_bytes % requests != 0,
        "replies_vary": totals.reply_bytes % replies != 0,
    }
    return Features(NAMES, np.array([columns[name] for name in NAMES], np.float32))
