"""The floor: Spark reads the ratings and writes a tenth of them through a Python worker."""

from pyspark.sql import SparkSession

from benchmarks.contenders.job import LISTS, Job


def main(job: Job) -> None:
    rows = SparkSession.builder.master("local[*]").getOrCreate().read.parquet(job.train)
    tenth = rows.mapInArrow(lambda batches: (b[: len(b) // 10] for b in batches), rows.schema)
    tenth.write.parquet(str(job.output / LISTS))


if __name__ == "__main__":
    main(Job.from_arguments())
