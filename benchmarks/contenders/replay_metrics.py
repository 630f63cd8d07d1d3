"""RePlay's `OfflineMetrics` on Spark: five ranking metrics of a table of lists."""

from replay.metrics import MAP, NDCG, HitRate, OfflineMetrics, Precision, Recall

from benchmarks.contenders import peer_session
from benchmarks.contenders.job import Job, K
from benchmarks.contenders.metrics import twice


def main(job: Job) -> None:
    metrics = OfflineMetrics(
        [kind(K) for kind in (NDCG, MAP, Precision, Recall, HitRate)],
        query_column="user_id",
        rating_column="score",
    )
    twice(peer_session.start(3), job, lambda lists, test: metrics(lists, test)[f"NDCG@{K}"])


if __name__ == "__main__":
    main(Job.from_arguments())
