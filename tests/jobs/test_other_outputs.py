"""Audiences, vectors and "bought together", from the job."""

from pathlib import Path

import numpy as np
import pandas as pd

from tests.jobs.outputs import RATINGS, latest, read


def test_audiences_and_vectors_agree_and_leave_out_who_opted_out(job):
    pd.DataFrame({"user_id": range(0, 60, 2)}).to_csv("no.csv", index=False)
    run = job(
        "run --interactions ratings.csv",
        "models.m={algorithm='als', rank=4, iterations=2, regularization=0.3}",
        "recommend.vectors=true",
        "audiences={items=[1, 2], n=5, opt_out='no.csv'}",
    )
    found = (
        read(run, "audiences")
        .merge(read(run, "user_vectors"))
        .merge(read(run, "item_vectors"), on="item_id")
    )
    assert len(found) == 10 and (found.user_id.astype(int) % 2).all() and found.merge(RATINGS).empty
    np.testing.assert_allclose(
        found.score, list(map(np.dot, found.vector_x, found.vector_y, strict=True)), rtol=1e-4
    )
    assert "ranker has no vectors" in job(
        "run --interactions ratings.csv", "recommend.vectors=true", status=2
    )


def test_bought_together_publishes_only_similar_items_and_fills_them(job):
    baskets = [(n, item) for n in range(9) for item in ("tea", "milk")] + [(9, "oil"), (10, "salt")]
    baskets += [(n, "salt") for n in (11, 12)] + [(13, "rice")]
    pd.DataFrame(baskets, columns=["user_id", "item_id"]).to_csv("baskets.csv", index=False)
    shelves = {
        "tea": "drinks",
        "milk": "dairy",
        "oil": "pantry",
        "salt": "pantry",
        "rice": "pantry",
    }
    pd.DataFrame(shelves.items(), columns=["item_id", "shelf"]).to_csv("items.csv", index=False)
    together = (
        "run --interactions baskets.csv",
        "items={path='items.csv', categories=['shelf']}",
        "models.m={algorithm='item_knn', min_support=2}",
        "recommend={lists=false, similar_items=3}",
    )
    run = job(*together, "export.app={format='csv', data='similar_items'}")
    assert "15 similar items for 5 items" in job.said and latest().strip() == run.name
    assert not (run / "recommendations").exists()
    similar = read(run, "similar_items").sort_values("rank").groupby("item_id")
    assert list(similar.get_group("tea").source) == [
        "m",
        "popularity_fallback",
        "popularity_fallback",
    ]
    assert list(similar.get_group("tea").similar_item_id[:2]) == ["milk", "salt"]
    assert list(similar.get_group("oil").similar_item_id) == ["salt", "rice", "milk"]

    Path("baskets.csv").write_text(Path("baskets.csv").read_text().replace("milk", "tea"))
    assert "Failed check" in job(*together, status=3)
    assert 'needs data = "similar_items"' in job(*together, "export.app.format=csv", status=2)
