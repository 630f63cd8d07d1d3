"""Write a variant of a shape, with a text for each item: variants.py SHAPE_DIR VARIANT OUT_DIR

plain: the same rows. uuid: every id is a UUID. skew: one more user, who has every item, and one
more item, which every user has.
"""

import sys
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.make_texts import texts


def main(source: Path, variant: str, out: Path) -> None:
    rng, rows = np.random.default_rng(0), pq.read_table(source / "train")
    users, items = (np.unique(rows[name]) for name in ("user_id", "item_id"))
    described = pa.table({"item_id": np.arange(items[-1] + 2, dtype=np.int32)})
    described = described.append_column("text", [texts(len(described), rng)])
    if variant == "skew":
        user = np.append(users, np.full(len(items), users[-1] + 1))
        item = np.append(np.full(len(users), items[-1] + 1), items)
        like = rows.take(rng.integers(len(rows), size=len(user)))
        more = pa.table([user, item, like["rating"], like["timestamp"]], schema=rows.schema)
        rows = pa.concat_tables([rows, more])
    if variant == "uuid":
        names = pa.array(str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(users[-1] + 2))
        rows = rows.set_column(0, "user_id", names.take(rows["user_id"]))
        rows = rows.set_column(1, "item_id", names[::-1].take(rows["item_id"]))
        described = described.set_column(0, "item_id", names[::-1].take(described["item_id"]))
    out.mkdir(parents=True)
    (out / "test").symlink_to(source / "test")
    for name, table in ("train", rows), ("described", described):
        (out / name).mkdir()
        pq.write_table(table, out / name / "part.parquet", row_group_size=len(table) // 8 + 1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
