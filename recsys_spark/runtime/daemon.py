"""PySpark's worker daemon for a local session. It loads and compiles once, before it forks."""

import gc
import importlib
import sys


def main() -> None:
    # Spark puts archives first on the path. They hold no bytecode, so each start would compile
    # PySpark anew; the driver, whose interpreter this is, has the same code installed.
    sys.path.sort(key=lambda entry: entry.endswith((".zip", ".jar")))
    for name in "pyspark.worker", "pandas", "pyarrow.compute":
        importlib.import_module(name)
    _compile_top_k()
    gc.freeze()
    importlib.import_module("pyspark.daemon").manager()


def _compile_top_k() -> None:
    from recsys_spark.kernels.arrays import identity_rows
    from recsys_spark.kernels.dense import dense_top
    from recsys_spark.kernels.limits import Limits
    from recsys_spark.kernels.measure import Measure
    from recsys_spark.kernels.sparse import sparse_top

    one = identity_rows(0, 1, 1)
    sparse_top(one, one, Limits(one), 1, Measure())
    dense_top(one.toarray(), [(0, one.toarray())], Limits(one), 1)


if __name__ == "__main__":
    main()
