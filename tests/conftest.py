import os
from pathlib import Path

import pytest

from recsys_spark import Runtime
from recsys_spark.engine.session import start_session
from recsys_spark.engine.workspace import Workspace

FIRST_PROCESS = tuple(
    f"tests/{each}/" for each in ("algorithms", "dataset", "evaluation", "kernels", "online")
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests share a session, so each of two processes gets the same ones in the same order."""
    for item in items:
        is_first = item.nodeid.startswith(FIRST_PROCESS)
        item.add_marker(pytest.mark.xdist_group("first" if is_first else "second"))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    properties = {"spark.master": "local[2]", "spark.sql.warehouse.dir": str(folder / "warehouse")}
    if ansi := os.environ.get("RECSYS_ANSI"):
        properties["spark.sql.ansi.enabled"] = ansi
    with (folder / "spark.log").open("wb") as log:
        session = start_session(properties, log, light=True)
        yield session
        session.stop()


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which their licences keep out of the repository."""
    if not os.environ.get("RECSYS_DATA"):
        pytest.skip("RECSYS_DATA does not name a folder of public data sets")
    return Path(os.environ["RECSYS_DATA"])


@pytest.fixture(scope="session", autouse=True)
def _layout():
    """With RECSYS_SHUFFLED set, all data takes the path of large data on a cluster.

    Blocks cross the JVM, nothing is broadcast, and there are too many blocks for one reduce.
    """
    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("RECSYS_SHUFFLED"):
            for name, value in ("spills", False), ("budget", 0):
                fixed = property(lambda _, value=value: value, lambda *_: None)
                patch.setattr(Workspace, name, fixed, raising=False)
            patch.setattr(Runtime, "block_count", lambda self, *_: 8 + (self.blocks or 1))
        yield
