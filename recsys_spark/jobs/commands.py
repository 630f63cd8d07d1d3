"""The commands by name. This module loads quickly, and so imports none of them."""

PURPOSES = {
    "run": "Train, recommend and publish. With [evaluate], measure first and refit on all data.",
    "train": "Train and save the models.",
    "evaluate": "Split, train and measure every model.",
    "tune": "Search settings on validation data, and write best.toml.",
    "recommend": "Recommend and publish from the models of an earlier run, with today's data.",
    "predict": "Score the pairs in predict.pairs with a model of an earlier run.",
    "check": "Say how each table is understood, and find what would stop a run. Trains nothing.",
    "show": "Print a user's history and list, or an item's neighbours, with titles.",
    "runs": "List the runs, oldest first.",
    "publish": "Publish a complete run, whatever the gate said.",
    "rollback": "Publish the run that the published one replaced.",
}
TRAINING = ("run", "train", "evaluate", "tune")
"""The commands that train models."""
RESTORING = ("recommend", "predict")
"""The commands that write a run from the models of an earlier one."""
