"""Surprise's `SVD`: biased factorization by SGD. The library is serial."""

import pyarrow as pa
from surprise import SVD, Dataset, Reader

from benchmarks.contenders.job import PREDICTIONS, Job, read


def main(job: Job) -> None:
    ratings = read(job.train, "rating").to_pandas()
    reader = Reader(rating_scale=(ratings["rating"].min(), ratings["rating"].max()))
    train = Dataset.load_from_df(ratings, reader).build_full_trainset()
    model = SVD(random_state=0, **job.params).fit(train)
    test = read(job.test)
    pairs = zip(test["user_id"].to_pylist(), test["item_id"].to_pylist(), strict=True)
    predictions = [model.predict(user, item).est for user, item in pairs]
    job.write(PREDICTIONS, test.append_column("prediction", pa.array(predictions, pa.float64())))


if __name__ == "__main__":
    main(Job.from_arguments())
