"""A check of the lock that each filesystem must pass."""

import time
from concurrent.futures import ThreadPoolExecutor

from recsys_spark.publish import lock


def assert_holders_take_turns(output, seconds):
    """Three holders start at once. Two of them keep the lock for so many seconds."""
    events = []

    def hold(seconds):
        with lock.locked(output) as confirm:
            events.append("in")
            time.sleep(seconds)
            confirm()
            events.append("out")

    with ThreadPoolExecutor() as pool:
        list(pool.map(hold, [seconds, seconds, 0]))
    assert events == ["in", "out"] * 3
