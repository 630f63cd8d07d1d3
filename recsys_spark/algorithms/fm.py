"""A second-order factorization machine (Rendle 2010), for ratings with a sampler that is
modelled on Gibbs sampling (Freudenthaler, Schmidt-Thieme and Rendle 2011)."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.algorithms import factors, fm_features
from recsys_spark.algorithms.base import Iterations, Rank
from recsys_spark.algorithms.factors import FACTORS
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.products import Scorers, dense_scorers
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels import arrays, gibbs
from recsys_spark.kernels.objective import Objective, gram
from recsys_spark.kernels.reasons import FoldIn
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_SIDES = "user", "item"
_MOST_COLUMNS = 2048  # Of all the samples of an item's vector together.
_FIRST_NOISE = 0.8  # The variance of the errors, as a share of the ratings' variance.
_CHECKPOINT_EVERY = 5
log = logging.getLogger(__name__)


class Sample(NamedTuple):
    """The item vectors after one sweep, and each side's prior."""

    items: RowBlockMatrix
    priors: dict[str, gibbs.Prior]


class FM(factors.Factorization):
    """A factorization machine in which every feature of a user, the id included, interacts with
    every feature of an item. Interactions within one side are the same for all of a user's or an
    item's pairs, so its bias stands for them."""

    name = "fm"

    rank: Annotated[
        Rank | None,
        Search(choices=(32, 64, 128), feedback="implicit"),
        Search(choices=(6, 14, 30), feedback="explicit"),
    ] = None
    """The number of factors. The default is 64, or 14 to predict ratings."""
    iterations: Iterations | None = None
    """Sweeps over users and then items. The default is 10, or 80 to predict ratings."""
    samples: int = Field(32, ge=1, le=128)
    """A predicted rating is the mean over this many sweeps, from the last four fifths of them."""
    history: int = Field(32, ge=0, le=256)
    """For ratings, this many features say what a user rated and who rated an item, by an SVD."""
    regularization: Annotated[float, Search(0.3, 5.0, feedback="implicit")] = Field(1.0, gt=0)
    """For ranking, a multiple of the penalty that suits the data. Sampling finds its own."""

    def train(self, state: TrainedState, data: Dataset) -> None:
        if self.explicit:
            objective = factors.rating_objective(data, self.rank or 14, 0, 0)
        else:
            objective = factors.implicit_objective(data, self.rank or 64, self.regularization)
        state.facts |= {"rank": objective.rank, "objective": asdict(objective)}
        designs = fm_features.learn(state, data, self.explicit, self.history, self.seed)
        samples = self._sample(objective, data, designs)
        for side in _SIDES:
            priors = [sample.priors[side] for sample in samples]
            state.arrays[f"{side}_weights"] = np.array([prior.weights for prior in priors])
            state.arrays[f"{side}_precisions"] = np.array([prior.precision for prior in priors])
        items = [sample.items for sample in samples]
        state.arrays["squares"] = np.array([each.total(gram) for each in items])
        side_by_side = data.numbers.map(lambda _, *each: np.hstack(each), *(i.parts for i in items))
        size = sum(each.size for each in items)
        state.matrices[FACTORS] = RowBlockMatrix(side_by_side, data.item_bounds, size)

        # An item with features and no interaction gets the vector that its features predict.
        design, has_features = fm_features.of_items(state, data, self.explicit)
        predicted = design.map(
            lambda features, each: np.hstack([p.means(objective, features, False) for p in each]),
            data.broadcast(_priors(state, "item")),
        )
        factors.add_items(state, data, predicted, np.concatenate(has_features.collect()))

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        objective, count = factors.objective_of(state), len(state.arrays["squares"])

        def averaging(
            vectors: np.ndarray, pairs: csr_array, has_features: np.ndarray
        ) -> np.ndarray:
            """Scaled so that one dot product with an item's samples is their mean score."""
            known = has_features | (arrays.lengths(pairs) > 0)
            each = objective.on_scale(vectors.reshape(-1, objective.width)).reshape(vectors.shape)
            return each * (known[:, None] / np.float32(count)).astype(np.float32)

        pairs = self.matrix(users)
        design, has_features = fm_features.of_users(state, data, users, pairs)
        vectors = _solve_users(state, data, pairs, design).map(averaging, pairs, has_features)
        return dense_scorers(vectors, state.matrices[FACTORS])

    def user_problem(self, state: TrainedState) -> FoldIn:
        grams, precisions = state.arrays["squares"], state.arrays["user_precisions"]
        return FoldIn(factors.objective_of(state), list(grams), list(precisions))

    def solve_users(
        self, state: TrainedState, data: Dataset, users: UserBlocks, pairs: Blocks[csr_array]
    ) -> Blocks[np.ndarray]:
        return _solve_users(state, data, pairs, fm_features.of_users(state, data, users, pairs)[0])

    def solve_items(
        self, state: TrainedState, data: Dataset, pairs: Blocks[csr_array], users: RowBlockMatrix
    ) -> tuple[Blocks[np.ndarray], np.ndarray]:
        priors = _priors(state, "item")
        design, has_features = fm_features.of_items(state, data, self.explicit)
        grams = users.total(lambda rows: np.array([gram(r) for r in np.hsplit(rows, len(priors))]))
        solve = partial(gibbs.fold_in, factors.objective_of(state), users=False)
        vectors = users.join(pairs, solve, design, data.broadcast(grams), data.broadcast(priors))
        return vectors, self.active(data) | np.concatenate(has_features.collect())

    def _sample(
        self, objective: Objective, data: Dataset, designs: dict[str, Blocks[csr_array]]
    ) -> list[Sample]:
        """Alternate between users and items, and return the sweeps that are kept.

        To rank there is no noise, so this is ALS with features, and only the last sweep is kept.
        """
        sweeps = self.iterations or (80 if self.explicit else 10)
        noise = _FIRST_NOISE if self.explicit else 0.0
        count = min(self.samples, max(1, _MOST_COLUMNS // objective.width)) if noise else 1
        kept_sweeps = set(np.linspace(sweeps, 1 + sweeps // 5, count).round())
        pairs = {"user": data.by_user(self.explicit), "item": data.by_item(self.explicit)}
        regressions = {
            side: gibbs.Regression(
                objective,
                fm_features.moments(designs[side], pairs[side]),
                side == "user",
                self.seed,
            )
            for side in _SIDES
        }
        first_items = factors.random_items(objective, data, self.seed, size=0.3)
        vectors, samples = {"item": first_items.materialize(total=gram)}, []
        for sweep in range(1, sweeps + 1):
            log.info("sweep %d of %d", sweep, sweeps)
            for number, side in enumerate(_SIDES):
                other_side, users = vectors[_SIDES[1 - number]], side == "user"
                seed = (self.seed << 16) + 2 * sweep + number
                draw = partial(gibbs.draw, objective, users=users, noise=noise, seed=seed)
                inputs = (
                    designs[side],
                    vectors[side].parts if side in vectors else data.numbers.map(lambda _: None),
                    data.broadcast(other_side.total(gram)),
                    data.broadcast(regressions[side].prior(noise)),
                    data.numbers.map(pairs[side].bounds.item),
                )
                vectors[side], sums = factors.half_step(
                    objective, data, pairs[side], other_side, _as_pair(draw), *inputs,
                    users=users, checkpoint=sweep % _CHECKPOINT_EVERY == 0,
                )  # fmt: skip
                regressions[side].update(sums, sample=self.explicit)
            if noise:
                squared_error = sums[-1, 0]
                noise = (squared_error + 1) / (data.stats.ratings + 1)
            if sweep in kept_sweeps:
                priors = {side: regressions[side].prior(noise) for side in _SIDES}
                samples.append(Sample(vectors["item"], priors))
        return samples


def _as_pair(draw: Callable[..., gibbs.Drawn]) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    return lambda *arguments: attrgetter("vectors", "sums")(draw(*arguments))


def _solve_users(
    state: TrainedState, data: Dataset, pairs: Blocks[csr_array], design: Blocks[csr_array]
) -> Blocks[np.ndarray]:
    solve = partial(gibbs.fold_in, factors.objective_of(state), users=True)
    grams, priors = data.broadcast(state.arrays["squares"]), data.broadcast(_priors(state, "user"))
    return state.matrices[FACTORS].join(pairs, solve, design, grams, priors)


def _priors(state: TrainedState, side: str) -> list[gibbs.Prior]:
    """That side's prior in each sample."""
    weights, precisions = state.arrays[f"{side}_weights"], state.arrays[f"{side}_precisions"]
    return list(map(gibbs.Prior, weights, precisions, strict=True))
