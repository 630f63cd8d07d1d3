"""spark-submit [Spark options] jobs/tune.py [the arguments of `recsys-spark tune`]"""

import sys

from recsys_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["tune", *sys.argv[1:]]))
