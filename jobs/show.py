"""spark-submit [Spark options] jobs/show.py [the arguments of `recsys-spark show`]"""

import sys

from recsys_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["show", *sys.argv[1:]]))
