"""Our online recommender, on the run that is published in the job's output."""

from benchmarks.contenders.job import Job, K, time_requests
from recsys_spark.online import Recommender

if __name__ == "__main__":
    job = Job.from_arguments()
    recommender = Recommender.load(job.output)
    time_requests(job, lambda history: recommender.recommend(history, K))
