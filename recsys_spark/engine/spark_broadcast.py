"""How a `Broadcast` reaches Spark's tasks."""

import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyspark

from recsys_spark.engine.node_files import mapped
from recsys_spark.engine.plan import Step
from recsys_spark.engine.serialization import Serialized

if TYPE_CHECKING:
    from recsys_spark.engine.workspace import Workspace


def large_value(workspace: Workspace, value: Any, serialized: Serialized) -> Step:
    """A step that maps the value from a file, which Spark copies to each executor that needs it."""
    context = workspace.context
    if workspace.spills:
        files, lease = workspace.new_files()
        reference = pickle.dumps(files.spill(value))
        return Step(lambda _: pickle.loads(reference), holds=lease)
    if workspace.maps_files:
        file = _FileBroadcast(context, serialized, context._pickled_broadcast_vars)
        return Step(lambda _: mapped(file._path), for_recovery=(workspace.lease(file.release),))
    sealed = context.broadcast(serialized.to_bytes())
    lease = workspace.lease(sealed.unpersist)
    return Step(lambda _: Serialized.from_bytes(sealed.value), for_recovery=(lease,))


class _FileBroadcast(pyspark.Broadcast[Any]):
    """Spark's broadcast, with our own layout in its file in place of a pickle."""

    def dump(self, value: Serialized, f: Any) -> None:
        with f:
            value.write(f)

    def release(self) -> None:
        """Unlike `destroy`, this leaves a handle that old tasks can still be serialized with."""
        self.unpersist()
        # The JVM may open the file again. A new, empty one leaves existing mappings intact.
        Path(self._path).unlink(missing_ok=True)
        Path(self._path).touch()
