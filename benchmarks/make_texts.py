"""Write a synthetic catalogue with text, for timing content neighbours: make_texts.py SHAPE OUT_DIR

An item has about 25 words: two thirds from a long-tailed common vocabulary, and the rest from its
topic's own. OUT_DIR gets items/ (item_id, text), a token train/, and test/, which holds the exact
ten nearest neighbours (item_id) of a thousand items (user_id).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

SHAPES = {"texts-50k": 50_000, "texts-500k": 500_000}
WORDS, COMMON, ITEMS_PER_TOPIC, TOPIC_WORDS, CHECKED = 25, 50_000, 50, 30, 1000


def texts(count: int, rng: np.random.Generator) -> list[str]:
    frequencies = 1 / np.arange(3, COMMON + 3)
    common = rng.choice(COMMON, (count, WORDS), p=frequencies / frequencies.sum())
    topics = rng.integers(500, 4 * COMMON, (count // ITEMS_PER_TOPIC, TOPIC_WORDS))
    own = topics[
        rng.integers(len(topics), size=(count, 1)), rng.integers(TOPIC_WORDS, size=common.shape)
    ]
    words = np.where(rng.random(common.shape) < 1 / 3, own, common)
    return [" ".join(f"w{word}" for word in row) for row in words.tolist()]


def main(shape: str, out: Path) -> None:
    count = SHAPES[shape]
    written = texts(count, np.random.default_rng(0))
    vectors, nearest = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(written), []
    postings = vectors.T.tocsr()
    for item in range(CHECKED):
        cosines = (vectors[item] @ postings).toarray()[0]
        cosines[item] = 0
        nearest.append(np.argpartition(-cosines, 10)[:10])
    tables = {
        "items": {"item_id": np.arange(count), "text": written},
        "train": {"user_id": np.arange(1000) // 10, "item_id": np.arange(1000)},
        "test": {
            "user_id": np.arange(CHECKED).repeat(10),
            "item_id": np.ravel(nearest),
            "rating": 1,
        },
    }
    for name, columns in tables.items():
        (out / name).mkdir(parents=True)
        pd.DataFrame(columns).to_parquet(out / name / "part.parquet", row_group_size=50_000)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
