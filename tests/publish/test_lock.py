import sys
from pathlib import Path

import pytest

from recsys_spark import InputError
from recsys_spark.engine.cleanup.liveness import named_after_this_process
from recsys_spark.engine.files import Location
from recsys_spark.publish import lock
from tests.leftovers import of_a_dead_process
from tests.publish.turns import assert_holders_take_turns


def test_holders_take_turns_for_longer_than_the_lease(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)
    (tmp_path / "_lock-of-a-killed-job").touch()
    assert_holders_take_turns(Location(spark, tmp_path), seconds=1.3)
    assert not list(tmp_path.iterdir())


def test_a_renewal_never_touches_the_lock_itself(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.1)
    with lock.locked(Location(spark, tmp_path)):
        (held,) = tmp_path.glob("_lock-*")
        written, renewals = held.stat().st_mtime_ns, set()
        while len(renewals) < 3:
            renewals |= set(tmp_path.glob("_renewal*"))
        assert held.stat().st_mtime_ns == written
    assert not list(tmp_path.iterdir())


def test_a_listing_that_misses_every_renewal_does_not_end_a_lock(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.0)
    holder = tmp_path / "_lock-of-a-live-job"
    holder.touch()
    listings = [[], [Path("first")], [], [Path("second")], []]

    def renewals(of):
        if of.name != holder.name:
            return []
        if len(listings) == 1:
            holder.unlink()  # The holder is done.
        return listings.pop(0)

    monkeypatch.setattr(lock, "_renewals", renewals)
    with lock.locked(Location(spark, tmp_path)):
        assert not listings


def test_a_holder_that_lost_the_lock_is_stopped(spark, tmp_path):
    with lock.locked(Location(spark, tmp_path)) as confirm:
        next(tmp_path.iterdir()).unlink()
        with pytest.raises(InputError, match="taken over"):
            confirm()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows another process's state")
def test_a_dead_holders_lock_is_removed_without_a_wait(spark, tmp_path, capsys):
    (tmp_path / of_a_dead_process(named_after_this_process("_lock-"))).touch()
    with lock.locked(Location(spark, tmp_path)):
        assert "Waiting" not in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
