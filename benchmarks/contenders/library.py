"""This project as a library, in a Spark session with no settings of ours."""

from pyspark.sql import SparkSession

from benchmarks.contenders.job import LISTS, PREDICTIONS, SIMILAR, TRIALS, Job, K, predicts_ratings
from recsys_spark import Dataset, default_model, evaluate, load_model, split_random, tune
from recsys_spark.algorithms import from_settings


def main(job: Job) -> None:
    spark = SparkSession.builder.master("local[*]").getOrCreate()
    rows, saved = spark.read.parquet(job.train), job.output / "model"
    items = (job.items or job.described) and spark.read.parquet(job.items or job.described)
    settings = {"algorithm": job.algorithm} | job.params
    algorithm = default_model() if job.algorithm == "default" else from_settings(settings)
    rows, held_out = split_random(rows) if job.name == "tune" else (rows, None)
    with Dataset(rows, items=items) as data:
        if job.name == "tune":
            print(tune(algorithm, data, held_out, trials=TRIALS))
            return
        trained = job.name in ("recommend", "predict")
        model = load_model(saved, data) if trained else algorithm.fit(data)
        if job.name == "train":
            model.save(saved)
        elif job.items:
            model.similar_items(K).write.parquet(str(job.output / SIMILAR))
        elif job.name == "predict" or predicts_ratings(job.params):
            model.predict(spark.read.parquet(job.test)).write.parquet(str(job.output / PREDICTIONS))
        elif job.name == "evaluate":
            print(evaluate(model.recommend(k=K), spark.read.parquet(job.test)))
        else:
            model.recommend(k=K).write.parquet(str(job.output / LISTS))


if __name__ == "__main__":
    main(Job.from_arguments())
