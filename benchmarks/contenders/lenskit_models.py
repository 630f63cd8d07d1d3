"""LensKit's scorers in its standard top-N pipeline, on binary interactions, served in batch."""

import pyarrow as pa
from lenskit import batch, topn_pipeline
from lenskit.basic import PopScorer
from lenskit.data import from_interactions_df
from lenskit.knn import ItemKNNScorer, UserKNNScorer
from lenskit.knn.ease import EASEScorer
from lenskit.parallel import initialize

from benchmarks.contenders.job import CORES, LISTS, Job, K, read

SCORERS = {
    "popularity": PopScorer,
    "item_knn": ItemKNNScorer,
    "user_knn": UserKNNScorer,
    "ease": EASEScorer,
}


def main(job: Job) -> None:
    # Its defaults stop short of a large machine's cores. Each serving process gets one thread.
    initialize(processes=CORES, threads=[CORES, 1], backend_threads=[CORES, 1])
    data = from_interactions_df(read(job.train).to_pandas())
    pipeline = topn_pipeline(SCORERS[job.algorithm](**job.params), n=K)
    pipeline.train(data)
    lists = batch.recommend(pipeline, data.users.ids(), n=K, n_jobs=CORES).to_df()
    job.write(LISTS, pa.Table.from_pandas(lists[["user_id", "item_id", "rank"]]))


if __name__ == "__main__":
    main(Job.from_arguments())
