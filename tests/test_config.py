import json
from pathlib import Path

import pytest

from recsys_spark import ALS, ConfigError
from recsys_spark.config import load_config, parse_override

CONF = Path(__file__).parents[1] / "conf"


def config(*settings):
    return load_config(None, map(parse_override, settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["outptu=x"], "Did you mean 'output'"),
        (["models.m.algorithm=als", "models.m.rnak=3"], r"models\.m: .*Did you mean 'rank'"),
        (["models.m.algorithm=itemknn"], "Did you mean 'item_knn'"),
        (["models.m.rank=3"], "`algorithm` is missing"),
        (["models.m.algorithm=als", "models.m.rank=0"], r"models\.m\.rank: .*greater"),
        (["models.m.algorithm=ease", "models.m.feedback=explicit"], "feedback: .*'implicit'"),
        (["models.algorithm=als"], r"such as \[models\.als\]"),
        (["recommend.users.paht=x"], r"^recommend\.users: .*Did you mean 'path'\?$"),
        (["evaluate.split=given"], "needs `test`"),
        (["evaluate.split=time", "evaluate.n=2"], "`n` does not apply"),
        (["output=x", "output.y=1"], "'output' is a value"),
        (["rank"], "KEY=VALUE"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        config(*settings)


def test_overrides_are_toml_or_text():
    found = config(
        "output=2027.10", "seed=3", "evaluate.k=[5, 20]", "spark.ui.enabled=false",
        "models.m.algorithm=als", "models.m.regularization=0.5",
    )  # fmt: skip
    assert (found.output, found.evaluate.k) == ("2027.10", [5, 20])
    assert found.models == {"m": ALS(regularization=0.5, seed=3)}
    assert found.spark == {"spark.ui.enabled": "false"}


def test_secrets_stay_out_of_the_manifest():
    found = config(
        "interactions.format=jdbc", "interactions.options.url=jdbc:x://h/db?password=hunter2",
        "items.path=s3a://key:hunter2@bucket/items", "spark.hadoop.fs.s3a.secret.key=hunter2",
    )  # fmt: skip
    assert "hunter2" not in json.dumps(found.for_manifest())


@pytest.mark.parametrize("file", sorted(CONF.glob("*.toml")), ids=lambda file: file.name)
def test_ready_configs_are_valid(file):
    assert load_config(str(file), []).interactions.path
