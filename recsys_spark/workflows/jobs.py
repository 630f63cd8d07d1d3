"""The jobs. `trained` is the earlier run that `--run` names."""

from collections.abc import Callable

from recsys_spark import saved
from recsys_spark.algorithms import load_model
from recsys_spark.config import HIDDEN, Config, choose_model
from recsys_spark.errors import ConfigError
from recsys_spark.model import Model
from recsys_spark.storage.runs import MODELS, find_trained, read_manifest
from recsys_spark.workflows import steps
from recsys_spark.workflows.job import Job
from recsys_spark.workflows.measure import measure


def run(job: Job) -> None:
    """Train, recommend and publish. With [evaluate], measure first and then refit on all data."""
    config = job.config
    whole, models = measure(job) if config.evaluate else (None, {})
    if not config.evaluate or config.evaluate.method != "given":
        models.clear()
        models = steps.fit(job, steps.load(job, whole))
    steps.save(job, models)
    name = choose_model(config.recommend.model, models, "recommend.model")
    steps.serve(job, name, models[name])


def train(job: Job) -> None:
    """Train and save the models."""
    steps.save(job, steps.fit(job, steps.load(job)))


def evaluate(job: Job) -> None:
    """Split, train and measure every model."""
    measure(job)


def recommend(job: Job, trained: str) -> None:
    """Recommend and publish from the models of an earlier run, with today's data."""
    steps.serve(job, *_restore(job, trained, job.config.recommend.model, "recommend.model"))


def predict(job: Job, trained: str) -> None:
    """Score the pairs in predict.pairs with a model of an earlier run."""
    wanted = job.config.predict.model or job.config.recommend.model
    _, model = _restore(job, trained, wanted, "predict.model")
    with job.progress.step("predict"):
        pairs, folder = job.read(job.config.predict.pairs), job.run.folder / "predictions"
        model.predict(pairs).write.parquet(folder.uri)
        written = job.spark.read.parquet(folder.literal).count()
        job.record["counts"] |= {
            "predictions": written,
            "pairs_without_id": pairs.count() - written,
        }


TRAINING: dict[str, Callable[[Job], None]] = {"run": run, "train": train, "evaluate": evaluate}
SERVING: dict[str, Callable[[Job, str], None]] = {"recommend": recommend, "predict": predict}


def check(name: str, config: Config) -> None:
    """What this job needs of the config, to be known before Spark starts."""
    if name in TRAINING and config.interactions is None:
        raise ConfigError("There are no interactions. Pass --interactions, or set [interactions].")
    if name == "run":
        choose_model(config.recommend.model, config.models, "recommend.model")
    if name == "predict" and config.predict.pairs is None:
        raise ConfigError("predict needs the pairs to score. Set predict.pairs.")


def _restore(job: Job, trained: str, wanted: str | None, key: str) -> tuple[str, Model]:
    folder = find_trained(job.run.output, trained)
    earlier = read_manifest(folder)
    _inherit(job, earlier["config"])
    wanted = wanted or earlier["config"]["recommend"].get("model")
    name = choose_model(wanted, saved.names(folder / MODELS), key)
    data = steps.load(job)
    with job.progress.step(f"load {name}"):
        model = load_model((folder / MODELS).uri, data, name)
    job.record |= {"models_from": folder.uri, "models": {name: earlier["models"][name]}}
    return name, model


def _inherit(job: Job, earlier: dict[str, object]) -> None:
    """With no interactions of its own, a job reads the tables that the earlier run read."""
    config = job.config
    tables = [] if config.interactions else ["interactions", "items", "users"]
    missing = {key for key in (*tables, "signal") if key not in config.model_fields_set}
    values = {key: earlier[key] for key in missing & earlier.keys()}
    if HIDDEN in str(values):
        raise ConfigError("The earlier run's reader options are not stored. Pass --config.")
    inherited = Config.model_validate(values)
    job.config = config.model_copy(update={key: getattr(inherited, key) for key in values})
