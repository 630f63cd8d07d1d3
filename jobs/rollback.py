"""spark-submit [Spark options] jobs/rollback.py [the arguments of `recsys-spark rollback`]"""

import sys

from recsys_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["rollback", *sys.argv[1:]]))
