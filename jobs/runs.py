"""spark-submit [Spark options] jobs/runs.py [the arguments of `recsys-spark runs`]"""

import sys

from recsys_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["runs", *sys.argv[1:]]))
