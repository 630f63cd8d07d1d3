"""RePlay's `ItemKNN` on Spark, with its own seen filter.

It is spared id encoding and its consistency checks, since the ids are already small integers.
"""

from pyspark.sql import Window
from pyspark.sql import functions as F
from replay.data import Dataset, FeatureHint, FeatureInfo, FeatureSchema, FeatureType
from replay.models import ItemKNN
from replay.utils.session_handler import State

from benchmarks.contenders import peer_session
from benchmarks.contenders.job import LISTS, Job, K


def main(job: Job) -> None:
    # Three partitions per core is RePlay's own choice.
    spark = State(peer_session.start(partitions_per_core=3)).session
    schema = FeatureSchema(
        [
            FeatureInfo("user_id", FeatureType.CATEGORICAL, FeatureHint.QUERY_ID),
            FeatureInfo("item_id", FeatureType.CATEGORICAL, FeatureHint.ITEM_ID),
            FeatureInfo("rating", FeatureType.NUMERICAL, FeatureHint.RATING),
        ]
    )
    # One small file is one partition, which would leave the whole self-join to one core.
    ratings = spark.read.parquet(job.train).select(*schema.columns).repartition("user_id").cache()
    data = Dataset(schema, ratings, check_consistency=False, categorical_encoded=True)
    scored = ItemKNN(**job.params).fit_predict(data, k=K, filter_seen_items=True)
    rank = F.row_number().over(Window.partitionBy("user_id").orderBy(F.desc("rating")))
    scored.select("user_id", "item_id", rank.alias("rank")).write.parquet(str(job.output / LISTS))
    spark.stop()


if __name__ == "__main__":
    main(Job.from_arguments())
