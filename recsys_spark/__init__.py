"""A fast recommender system on Apache Spark."""
