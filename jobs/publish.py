"""spark-submit [Spark options] jobs/publish.py [the arguments of `recsys-spark publish`]"""

import sys

from recsys_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["publish", *sys.argv[1:]]))
