"""Runs the rounds of stratified SGD on Spark: users stay in their stratum, and items travel."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.engine.shuffled_join import by_sender
from recsys_spark.kernels.arrays import lengths, stack
from recsys_spark.kernels.hashing import id_keys
from recsys_spark.kernels.sgd import Side
from recsys_spark.kernels.strata import Cell, Schedule, Stratum, averaged

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_CHECKPOINT_EVERY = 8
_START_SIZE = 0.3


class Rounds:
    """The state of training between rounds: each stratum's user vectors and the items it holds."""

    def __init__(self, schedule: Schedule, data: Dataset, explicit: bool) -> None:
        self._schedule = schedule
        self._bounds = data.item_bounds
        self._epochs = self._rounds = 0
        firsts, count = data.user_bounds, schedule.strata
        dealt = data.everyone.feedback(explicit).map(
            lambda block, b: schedule.deal(block, int(firsts[b])), data.numbers
        )
        rows = dealt.exchange(iter, count).map(lambda pieces: stack(by_sender(pieces)))
        self._cells = [
            rows.map(lambda m, b, at=offset: schedule.cell(m, b, at), rows.number).cache()
            for offset in range(schedule.groups)
        ]
        counts = data.stats.item_ratings if explicit else data.stats.item_users

        def start(matrix: csr_array, b: int, ids: np.ndarray, per_item: np.ndarray) -> Stratum:
            def side(keys: np.ndarray, entries: np.ndarray, users: bool) -> Side:
                vectors = schedule.objective.random(keys, schedule.seed, _START_SIZE, users=users)
                return schedule.side(vectors, entries)

            step = schedule.groups
            groups = {
                g: side(id_keys(ids[g::step]), per_item[g::step], False)
                for g in {2 * b % step, (2 * b + 1) % step}
            }
            users = side(np.arange(matrix.shape[0]) * count + b, lengths(matrix), True)
            updates = {g: np.zeros(len(each.vectors), np.float32) for g, each in groups.items()}
            return Stratum(users, groups, updates, np.zeros(4))

        self._state = rows.map(start, rows.number, data.catalogue, data.broadcast(counts)).cache()

    def epoch(self) -> list[float]:
        """Run one epoch, and return `Stratum.losses` summed over its rounds."""
        losses = sum(self._round(turn) for turn in range(self._schedule.rounds))
        self._epochs += 1
        return list(map(float, np.asarray(losses)))

    def items(self) -> RowBlockMatrix:
        """The item vectors as they are now."""
        step, count = self._schedule.groups, int(self._bounds[-1])
        pieces = self._groups().map(
            lambda groups: ((np.arange(g, count, step), side.vectors) for g, side in groups.items())
        )
        return RowBlockMatrix.place(pieces, self._bounds, self._schedule.objective.width)

    def _groups(self) -> Blocks[dict[int, Side]]:
        """Each group of items once, in any block."""
        schedule = self._schedule
        if schedule.strata == schedule.rounds:
            return self._state.map(lambda stratum: stratum.groups)
        copies = self._state.exchange(
            lambda now: ((g, (g, side, now.updates[g])) for g, side in now.groups.items()),
            schedule.groups,
        )
        return copies.map(averaged)

    def _round(self, turn: int) -> np.ndarray:
        schedule, before = self._schedule, self._state
        offsets, self._rounds = schedule.offsets(self._epochs, turn), self._rounds + 1
        seed = (schedule.seed << 32) + self._rounds

        def send(groups: dict[int, Side]) -> Iterator[tuple[int, tuple[int, Side]]]:
            for group, side in groups.items():
                yield from ((to, (group, side)) for to in schedule.holders(group, offsets))

        def run(stratum: Stratum, groups: dict[int, Side], b: int, *cells: Cell) -> Stratum:
            in_order = {g: groups[g] for g in sorted(groups, key=lambda group: group % 2)}
            return schedule.run(stratum.users, in_order, list(cells), seed * 1024 + b)

        groups = self._groups()
        if schedule.strata > 1:
            groups = groups.exchange(send, before.count).map(dict)
        after = before.map(run, groups, before.number, *(self._cells[at] for at in offsets))
        watched, losses = after.observe(lambda stratum: stratum.losses)
        self._state = watched.cache_now(checkpoint=self._rounds % _CHECKPOINT_EVERY == 0)
        return np.sum(losses(), axis=0)
