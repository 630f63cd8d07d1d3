"""Accuracy on public data, with default settings: python -m benchmarks.accuracy [TABLE ...]

Ranking counts every test row as relevant, and ranks all items that the user has not seen.
"""

import sys
import tempfile

import numpy as np
from pyspark.sql import functions as F

from benchmarks import public
from recsys_spark import FM, SGDMF, Content, Dataset, ItemKNN, Rules, default_model, evaluate
from recsys_spark.algorithms import ALGORITHMS
from recsys_spark.runtime.session import start_session

RANKERS = [
    "popularity",
    "item_knn",
    "user_knn",
    "rp3beta",
    "ease",
    "svd",
    "als",
    "mllib_als",
    "sgd_mf",
    "fm",
]
RATERS = ["popularity", "user_knn", "item_knn", "svd", "mllib_als", "als", "sgd_mf", "fm"]
# The metrics that each data set's published figures use.
RANKING_SETS = {
    "ua": ["ndcg@10"],
    "ml-latest-small": ["ndcg@10"],
    "online-retail": ["ndcg@10"],
    "gowalla": ["recall@20", "ndcg@20"],
}
LARGEST_EASE = 20_000


def measure(spark, name, algorithms, **tables):
    """Each algorithm's metrics on one split."""
    train, test = public.split(spark, name)
    with Dataset(train, **tables) as data, Dataset(test) as truth:
        results = {}
        for title, algorithm in algorithms.items():
            print(f"{name}: {title}", file=sys.stderr)
            if algorithm.name != "ease" or data.n_items <= LARGEST_EASE:
                model = algorithm.fit(data)
                served = model.predict(test) if model.predicts_ratings else model.recommend(20)
                results[title] = evaluate(served, truth, [10, 20])
        return results


def ranking(spark):
    algorithms = {name: ALGORITHMS[name]() for name in RANKERS} | {"default": default_model()}
    with_items = {"content": Content(), "default with items": default_model(content=True)}
    columns = {}
    for name, metrics in RANKING_SETS.items():
        results = measure(spark, name, algorithms)
        if name in ("ua", "ml-latest-small"):
            results |= measure(
                spark, name, with_items, items=public.side_tables(spark, name)["items"]
            )
        for metric in metrics:
            columns[f"{name} {metric}"] = {title: each[metric] for title, each in results.items()}
    show(columns)


def ratings(spark):
    def rmse(splits, algorithms, **tables):
        folds = [measure(spark, name, algorithms, **tables) for name in splits]
        return {title: np.mean([fold[title]["rmse"] for fold in folds]) for title in algorithms}

    algorithms = {name: ALGORITHMS[name](feedback="explicit") for name in RATERS}
    textbook = SGDMF(
        feedback="explicit", rank=20, learning_rate=0.001, regularization=0.01, iterations=100
    )
    fm, sides = FM(feedback="explicit"), public.side_tables(spark, "ml-100k")
    folds = rmse(public.FOLDS, algorithms | {"sgd_mf, textbook": textbook})
    folds |= rmse(public.FOLDS, {"fm with users": fm}, users=sides["users"])
    folds |= rmse(public.FOLDS, {"fm with users and items": fm}, **sides)
    show({"u1..u5 RMSE": folds, "ml-1m RMSE": rmse(["ml-1m"], algorithms)})


def cold(spark):
    """A tenth of the films lose all their ratings, and lists are drawn from those films alone."""
    rows = public.table(spark, "ml-latest-small/ratings.csv").withColumnRenamed(
        "movieId", "item_id"
    )
    is_cold = F.pmod(F.xxhash64("item_id"), F.lit(10)) == 0
    films = rows.where(is_cold).select("item_id").distinct()
    algorithms = {"content": Content(), "content, profile": Content(method="profile"), "fm": FM()}
    recalls = {"chance": 10 / films.count()}
    with Dataset(rows.where(~is_cold), **public.side_tables(spark, "ml-latest-small")) as data:
        for title, algorithm in algorithms.items():
            top = algorithm.fit(data).recommend(10, rules=Rules(allow=films))
            recalls[title] = evaluate(top, rows.where(is_cold))["recall@10"]
        print(
            "Like Superman (1978):", *neighbours(Content().fit(data), "2640", "title"), sep="\n- "
        )
    show({"cold films recall@10": recalls})


def baskets(spark):
    """Bought together: each invoice plays a user."""
    file = "online-retail/online_retail.csv.gz"
    lines = public.table(spark, file, columns={"user_id": "InvoiceNo"})
    with Dataset(lines, items=lines.select("StockCode", "Description")) as data:
        model = ItemKNN(similarity="lift", min_support=20, shrinkage=100).fit(data)
        print(
            "With GREEN REGENCY TEACUP AND SAUCER:",
            *neighbours(model, "22697", "Description"),
            sep="\n- ",
        )


def neighbours(model, item, label):
    names = model.data.items.groupBy(F.col("item_id").alias("similar_item_id")).agg(
        F.mode(label).alias("name")
    )
    rows = model.similar_items(5).where(F.col("item_id") == item).join(names, "similar_item_id")
    return [f"{row['name']} ({row.score:.2f})" for row in rows.orderBy("rank").collect()]


def show(columns):
    print("\n| Model |", " | ".join(columns), "|\n|---|" + "---:|" * len(columns))
    for title in dict.fromkeys(title for column in columns.values() for title in column):
        cells = (f"{column[title]:.4f}" if title in column else "" for column in columns.values())
        print(f"| {title} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (ranking, ratings, cold, baskets)}
    with tempfile.TemporaryFile() as log:
        session = start_session({}, log)
        for wanted in sys.argv[1:] or tables:
            tables[wanted](session)
