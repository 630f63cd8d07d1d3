"""This project as a library, in a Spark session with no settings of ours."""

from pyspark.sql import SparkSession

from benchmarks.contenders.job import LISTS, PREDICTIONS, Job, K, predicts_ratings
from recsys_spark import Dataset
from recsys_spark.algorithms import ALGORITHMS


def main(job: Job) -> None:
    spark = SparkSession.builder.master("local[*]").getOrCreate()
    with Dataset(spark.read.parquet(job.train)) as data:
        model = ALGORITHMS[job.algorithm](**job.params).fit(data)
        if predicts_ratings(job.params):
            pairs = spark.read.parquet(job.test).select("user_id", "item_id")
            model.predict(pairs).write.parquet(str(job.output / PREDICTIONS))
        else:
            model.recommend(k=K).write.parquet(str(job.output / LISTS))
    spark.stop()


if __name__ == "__main__":
    main(Job.from_arguments())
