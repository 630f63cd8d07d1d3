"""The two instruments of the benchmarks: the accuracy functions and the process meter."""

import subprocess
import sys
from math import log2, sqrt

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import scoring
from benchmarks.meter import measure

MIB = 1 << 20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="PSS is a Linux measure")


def table(third, rows):
    names = ["user_id", "item_id", third]
    return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows])


def test_ndcg_averages_over_all_test_users():
    test = table("rating", [(1, 10, 5), (1, 11, 1), (2, 10, 3), (3, 12, 4)])
    lists = table("rank", [(1, 11, 3), (1, 99, 2), (1, 10, 1), (2, 10, 11), (4, 12, 1)])
    # User 2 hits only past the cut-off, user 3 has no list, and user 4 is not tested.
    first_user = (1 + 1 / log2(4)) / (1 + 1 / log2(3))
    assert scoring.ndcg(lists, test) == pytest.approx(first_user / 3)


def test_ten_hits_are_perfect_however_many_items_are_relevant():
    test = table("rating", [(7, item, 1) for item in range(25)])
    lists = table("rank", [(7, item, item + 1) for item in range(10)])
    assert scoring.ndcg(lists, test) == pytest.approx(1)


@pytest.mark.parametrize("rows", [[(1, 5, 1), (1, 5, 2)], [(1, 5, 1), (1, 6, 1)], [(1, 5, 0)]])
def test_ndcg_refuses_malformed_lists(rows):
    with pytest.raises(ValueError, match="distinct items at distinct ranks"):
        scoring.ndcg(table("rank", rows), table("rating", [(1, 5, 1)]))


def test_rmse_matches_rows_by_pair():
    test = table("rating", [(1, 2, 4.0), (2, 1, 1.0)])
    predictions = table("prediction", [(2, 1, 3.0), (1, 2, 3.0)])
    assert scoring.rmse(predictions, test) == pytest.approx(sqrt(5 / 2))


@pytest.mark.parametrize("rows", [[(1, 2, 3.0)], [(1, 2, 3.0), (2, 1, float("nan"))]])
def test_rmse_refuses_skipped_pairs(rows):
    with pytest.raises(ValueError, match="each test pair"):
        scoring.rmse(table("prediction", rows), table("rating", [(1, 2, 4.0), (2, 1, 1.0)]))


def test_lists_from_factors_are_the_best_unseen_items(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "USERS_PER_BATCH", 2)
    rng = np.random.default_rng(0)
    users = {user: rng.normal(size=3) for user in (9, 4, 30, 2, 17)}
    items = {item: rng.normal(size=3) for item in range(60, 0, -3)}
    for name, factors in (("users", users), ("items", items)):
        columns = {"id": list(factors), "features": list(factors.values())}
        pq.write_table(pa.table(columns), tmp_path / name)
    seen = {(user, int(item)) for user in users for item in rng.choice(list(items), 6)}
    train = table("rating", [(*pair, 1) for pair in seen])

    lists = scoring.unseen_lists(tmp_path / "users", tmp_path / "items", train)

    expected = []
    for user in sorted(users):
        costs = [(-users[user] @ items[item], item) for item in items if (user, item) not in seen]
        expected += [(user, item, rank) for rank, (_, item) in enumerate(sorted(costs)[:10], 1)]
    assert lists.to_pylist() == table("rank", expected).to_pylist()


@linux_only
def test_meter_counts_other_process_groups_and_shared_pages_once(tmp_path):
    script = f"""
import os, time
shared = b"x" * {100 * MIB}
if os.fork():
    os.wait()
else:
    os.setpgid(0, 0)
    own = b"y" * {100 * MIB}
    time.sleep(1.5)
"""
    usage = measure([sys.executable, "-c", script], tmp_path / "log")
    assert 200 * MIB < usage.peak_bytes < 260 * MIB


@linux_only
def test_meter_reports_failure_and_ends_what_was_left_running(tmp_path):
    log = tmp_path / "log"
    with pytest.raises(subprocess.CalledProcessError) as failure:
        measure(["sh", "-c", "sleep 60 & echo $!; exit 3"], log, grace_seconds=0)
    assert failure.value.returncode == 3
    running = [p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie"]
    assert int(log.read_text()) not in running
