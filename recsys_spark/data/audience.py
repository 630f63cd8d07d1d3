"""Users in blocks: everyone in a data set, or those whom a request names."""

from scipy.sparse import csr_array

from recsys_spark.data.history import History, Reading
from recsys_spark.runtime.blocks import Blocks


class Audience:
    """Block b of an audience holds only users who belong to block b of their data set."""

    def __init__(self, histories: Blocks[History], reading: Reading) -> None:
        self.histories, self.reading = histories, reading
        self.seen = histories.map(lambda history: history.seen)
        self.interest = histories.map(lambda history: history.interest(reading))
        self.ratings = histories.map(lambda history: history.ratings(reading))
        self.opinion = histories.map(lambda history: history.opinion(reading))

    def signal(self, explicit: bool) -> Blocks[csr_array]:
        return self.ratings if explicit else self.interest
