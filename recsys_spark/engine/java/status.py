"""Where the Spark application runs, and what it is doing."""

from pyspark.sql import SparkSession


def is_local(spark: SparkSession) -> bool:
    """Whether tasks run in the driver's own JVM, and so see its disk."""
    return bool(spark.sparkContext._jsc.isLocal())


def has_executors(spark: SparkSession) -> bool:
    """Whether a task could start now. Dynamic allocation may have released every executor."""
    return bool(spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() > 1)


def task_progress(spark: SparkSession) -> tuple[int, int] | None:
    """How many tasks of a running stage are done, and how many it has, or None if none runs."""
    tracker = spark.sparkContext.statusTracker()
    for stage_id in tracker.getActiveStageIds():
        if stage := tracker.getStageInfo(stage_id):
            return stage.numCompletedTasks, stage.numTasks
    return None


def has_temporary_driver(spark: SparkSession) -> bool:
    """Whether the driver runs in a container of the cluster, whose files go when the job ends."""
    setting = spark.sparkContext.getConf().get
    # A driver's pod runs spark-submit again, in client mode.
    is_in_pod = setting("spark.kubernetes.submitInDriver") == "true"
    return is_in_pod or setting("spark.submit.deployMode") == "cluster"
