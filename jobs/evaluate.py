"""spark-submit [Spark options] jobs/evaluate.py [the arguments of `recsys-spark evaluate`]"""

import sys

from recsys_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
