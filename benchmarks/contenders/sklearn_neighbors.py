"""scikit-learn's TF-IDF over words and word pairs, and each item's exact cosine neighbours."""

import numpy as np
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from benchmarks.contenders.job import CORES, LISTS, Job, K, lists_table


def main(job: Job) -> None:
    items = pq.read_table(job.items)
    ids, texts = items["item_id"].to_numpy(), items["text"].to_pylist()
    vectors = TfidfVectorizer(ngram_range=(1, 2), dtype=np.float32).fit_transform(texts)
    search = NearestNeighbors(n_neighbors=K, metric="cosine", n_jobs=CORES).fit(vectors)
    job.write(LISTS, lists_table(ids, ids[search.kneighbors(return_distance=False)]))


if __name__ == "__main__":
    main(Job.from_arguments())
