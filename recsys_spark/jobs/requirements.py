"""What each command needs of its config, checked before Spark starts."""

from recsys_spark.config.schema import Config, choose_model
from recsys_spark.engine import secrets
from recsys_spark.errors import ConfigError
from recsys_spark.ingest.source import Source
from recsys_spark.jobs import inputs
from recsys_spark.jobs.commands import RESTORING, TRAINING
from recsys_spark.publish import catalog
from recsys_spark.serving import vectors
from recsys_spark.tuning.search import check_kept


def check(command: str, config: Config) -> None:
    if command == "check":
        # It stands in for `run`. A config with no model to serve can only be meant for `train`.
        command = "run" if config.recommend.model or len(config.models) == 1 else "train"
    if command in TRAINING and config.interactions is None:
        raise ConfigError("There are no interactions. Pass --interactions, or set [interactions].")
    if command == "run":
        name = choose_model(config.recommend.model, config.models, "recommend.model")
        if config.recommend.vectors:
            vectors.check(config.models[name])
    for table in config.evaluate.tables if config.evaluate else ():
        if table in config.models:
            raise ConfigError(f"evaluate.tables.{table} has the name of a model. Rename one.")
    if command == "tune":
        check_kept(config.tune.keep, config.models)
    if command == "predict" and config.predict.pairs is None:
        raise ConfigError("predict needs the pairs to score. Set predict.pairs.")
    if command in ("run", "recommend"):
        _check_exports(config)
    if command in TRAINING + RESTORING:
        for source in filter(None, [config.interactions, config.items, config.users]):
            secrets.resolve(source.options)  # This raises if a variable is not set.


def _check_exports(config: Config) -> None:
    data_by_place: dict[tuple[str | None, str], str] = {}
    for key, export in config.export.items():
        export.login()  # This raises if a variable is not set.
        place = export.url, export.table or f"exports/{key}"
        if data_by_place.setdefault(place, export.data) != export.data:
            raise ConfigError(f"export.{key} puts other data in a table that is exported already.")
        if export.data == "recommendations" and not config.recommend.lists:
            raise ConfigError(f'With lists = false, export.{key} needs data = "similar_items".')
        if export.data == "similar_items" and not config.recommend.similar_items:
            raise ConfigError(f"export.{key} needs similar items. Set recommend.similar_items.")


def may_use_catalog(command: str, config: Config) -> bool:
    """Whether the job names a table of the metastore, or could take one from an earlier run."""
    sources = (table for _, table in inputs.tables(config) if isinstance(table, Source))
    names = [source.table for source in sources]
    names += [export.table for export in config.export.values() if export.in_catalog]
    return (
        any(map(catalog.is_in_metastore, filter(None, names)))
        or command in ("publish", "rollback")
        or (command in (*RESTORING, "show") and config.is_partial)
    )
