"""myFM's Bayesian factorization machine over user and item ids. Its sampler is serial."""

import numpy as np
import pyarrow as pa
from myfm import MyFMRegressor
from sklearn.preprocessing import OneHotEncoder

from benchmarks.contenders.job import CORES, PREDICTIONS, Job, columns, read


def ids(table: pa.Table) -> np.ndarray:
    return np.column_stack(columns(table, "user_id", "item_id"))


def main(job: Job) -> None:
    train, test = read(job.train, "rating"), read(job.test)
    rating = train["rating"].to_numpy().astype(np.float64)
    encoder = OneHotEncoder(handle_unknown="ignore")
    features = encoder.fit_transform(ids(train))
    model = MyFMRegressor(rank=job.params["rank"], random_seed=0)
    # Users and items each get priors of their own.
    groups = [len(values) for values in encoder.categories_]
    model.fit(features, rating, n_iter=job.params["n_iter"], group_shapes=groups)
    predictions = model.predict(encoder.transform(ids(test)), n_workers=CORES)
    predictions = predictions.clip(rating.min(), rating.max())
    job.write(PREDICTIONS, test.append_column("prediction", pa.array(predictions)))


if __name__ == "__main__":
    main(Job.from_arguments())
