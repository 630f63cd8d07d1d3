"""Writes a made-up shop, to try the product on: python -m recsys_spark.sample FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

_DEPARTMENTS = {
    "Camping": "tent, sleeping bag, stove, lantern, hammock, water filter, backpack, compass",
    "Baking": "loaf tin, rolling pin, whisk, dough scraper, cake stand, sieve, piping bag, scales",
    "Cycling": "helmet, saddle, pump, bike lock, pannier, pedals, chain oil, mudguard",
    "Gardening": "trowel, pruner, watering can, seed tray, hose, rake, trellis, compost bin",
    "Painting": "easel, palette, brush set, canvas, sketchbook, watercolours, varnish, charcoal",
    "Music": "guitar strings, tuner, capo, metronome, music stand, amplifier, drumsticks, ukulele",
}
_LINES = ["Classic", "Compact", "Deluxe", "Everyday", "Premium", "Travel"]
_USERS, _YEAR = 1000, 365 * 86_400


def write_sample(folder: Path, seed: int = 0) -> None:
    """items.csv, and ratings.csv from customers who each favour a department and a product line."""
    rng = np.random.default_rng(seed)
    items = pd.DataFrame(
        {"name": f"{line} {thing}", "department": department, "line": line}
        for department, things in _DEPARTMENTS.items()
        for thing in things.split(", ")
        for line in _LINES
    )
    items.index = pd.Index([f"P{number:03}" for number in items.index], name="item_id")
    liking = sum(
        strength * (rng.choice(items[column].unique(), (_USERS, 1)) == items[column].to_numpy())
        for column, strength in (("department", 3.0), ("line", 2.0))
    ) + rng.normal(0, 0.5, len(items))
    users, bought = np.nonzero(rng.random(liking.shape) < 0.005 * np.exp(liking))
    stars = 2.2 + 0.45 * liking[users, bought] + rng.normal(0, 0.7, len(users))
    ratings = {
        "user_id": users + 1,
        "item_id": items.index[bought],
        "rating": stars.round().clip(1, 5),
        "timestamp": 1_700_000_000 + rng.integers(_YEAR, size=len(users)),
    }
    folder.mkdir(parents=True, exist_ok=True)
    items.to_csv(folder / "items.csv")
    pd.DataFrame(ratings).to_csv(folder / "ratings.csv", index=False)


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
