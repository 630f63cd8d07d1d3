"""Spark's FMRegressor over one-hot user and item ids, on ratings less their mean."""

from pyspark.ml import Pipeline
from pyspark.ml.feature import OneHotEncoder, VectorAssembler
from pyspark.ml.regression import FMRegressor
from pyspark.sql import functions as F

from benchmarks.contenders import peer_session
from benchmarks.contenders.job import CORES, PREDICTIONS, Job


def main(job: Job) -> None:
    spark = peer_session.start(partitions_per_core=1)
    train = spark.read.parquet(job.train).repartition(CORES).cache()
    mean, low, high = train.agg(F.avg("rating"), F.min("rating"), F.max("rating")).first()
    ids, hot = ["user_id", "item_id"], ["user", "item"]
    stages = [
        OneHotEncoder(inputCols=ids, outputCols=hot, handleInvalid="keep"),
        VectorAssembler(inputCols=hot, outputCol="features"),
        FMRegressor(seed=0, **job.params),
    ]
    model = Pipeline(stages=stages).fit(train.withColumn("label", F.col("rating") - mean))
    rating = F.least(F.greatest(F.col("prediction") + mean, F.lit(low)), F.lit(high))
    predictions = model.transform(spark.read.parquet(job.test).select(*ids))
    predictions.select(*ids, rating.alias("prediction")).write.parquet(
        str(job.output / PREDICTIONS)
    )
    spark.stop()


if __name__ == "__main__":
    main(Job.from_arguments())
