"""The one path from a scorer to lists and predictions."""
