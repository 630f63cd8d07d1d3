"""spark-submit [Spark options] jobs/predict.py [the arguments of `recsys-spark predict`]"""

import sys

from recsys_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
