"""This project as a library, in a Spark session with no settings of ours."""

from pyspark.sql import SparkSession

from benchmarks.contenders.job import LISTS, PREDICTIONS, SIMILAR, Job, K, predicts_ratings
from recsys_spark import Dataset
from recsys_spark.algorithms import from_settings


def main(job: Job) -> None:
    spark = SparkSession.builder.master("local[*]").getOrCreate()
    items = job.items and spark.read.parquet(job.items)
    with Dataset(spark.read.parquet(job.train), items=items) as data:
        model = from_settings({"algorithm": job.algorithm} | job.params).fit(data)
        if job.items:
            model.similar_items(K).write.parquet(str(job.output / SIMILAR))
        elif predicts_ratings(job.params):
            pairs = spark.read.parquet(job.test).select("user_id", "item_id")
            model.predict(pairs).write.parquet(str(job.output / PREDICTIONS))
        else:
            model.recommend(k=K).write.parquet(str(job.output / LISTS))
    spark.stop()


if __name__ == "__main__":
    main(Job.from_arguments())
