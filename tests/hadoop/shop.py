"""The job that these tests run, and ways to look at its output on any filesystem."""

import json

from recsys_spark.engine.files import Location
from tests import tables

RATINGS = tables.ratings(300, 80)
CONFIG = """
models.m = { algorithm = "als", rank = 4, iterations = 6, regularization = 0.3 }
recommend.k = 5
runtime.blocks = 3
"""


def config(folder, *lines, properties=None):
    """Writes job.toml with these lines and Spark properties, and returns its path."""
    spark = [f'spark."{key}" = {json.dumps(value)}' for key, value in (properties or {}).items()]
    (folder / "job.toml").write_text("\n".join([CONFIG, *lines, *spark]))
    return folder / "job.toml"


def latest(spark, output):
    return (Location(spark, output) / "LATEST").read_text().strip()


def published_lists(spark, output):
    run = f"{output}/runs/{latest(spark, output)}"
    return tables.pandas(spark.read.parquet(f"{run}/recommendations"))


def names(spark, folder):
    """Those that have files. SeaweedFS goes on listing an emptied folder for some minutes."""
    return sorted({path.partition("/")[0] for path in Location(spark, folder).file_sizes()})
