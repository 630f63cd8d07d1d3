"""`implicit`'s ALS for a user whom it has not seen. It is spared id encoding."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from benchmarks.contenders.job import Job, K, columns, read, time_requests


def main(job: Job) -> None:
    count, rank = columns(read(job.train), "item_id")[0].max() + 1, job.params["rank"]
    model = AlternatingLeastSquares(factors=rank, num_threads=1)
    model.item_factors = np.random.default_rng(0).standard_normal((count, rank), np.float32)

    def answer(history: list[int]) -> object:
        row = csr_matrix(
            (np.ones(len(history), np.float32), history, [0, len(history)]), (1, count)
        )
        return model.recommend(0, row, K, recalculate_user=True)

    time_requests(job, answer)


if __name__ == "__main__":
    main(Job.from_arguments())
