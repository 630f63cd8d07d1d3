"""The files that a job writes in its run's directory, and how to remove them but no user's file."""

import re

from recsys_spark.engine.cleanup.claims import CLAIM, File
from recsys_spark.engine.cleanup.scratch import SCRATCH
from recsys_spark.engine.files import DRAFT, Location

MANIFEST = "manifest.json"
STARTED = "_STARTED"
"""Marks a run in progress, and holds the name of its job's claim."""
USES = "_USES"
"""In a run in progress, holds the directory of the run whose models it reads."""

AUDIENCES = "audiences"
ITEM_VECTORS, USER_VECTORS = "item_vectors", "user_vectors"
BAD_ROWS = "bad_rows"
BEST_CONFIG = "best.toml"
EXPORTS = "exports"
INVENTORY = "inventory.json"
LISTS = "recommendations"
METRICS = "metrics.json"
MODELS = "models"
ONLINE = "online"
PREDICTIONS = "predictions"
REPORT = "report.html"
SAMPLE = "input_sample.json"
SIMILAR = "similar_items"
TRIALS = "trials.csv"
RESULTS = {
    *(AUDIENCES, ITEM_VECTORS, USER_VECTORS),
    *(BAD_ROWS, BEST_CONFIG, EXPORTS, INVENTORY, LISTS, METRICS),
    *(MODELS, ONLINE, PREDICTIONS, REPORT, SAMPLE, SIMILAR, TRIALS),
}
"""Every file and folder that a job can leave in its run. Any other name is taken as a user's."""

_WORKING_FOLDER = rf"{SCRATCH}|_temporary|\.spark-staging-.+|__magic.*"
_FILE_IN_RESULT = (
    r"\.?(part-\d+-.*|_SUCCESS|_(started|committed)_\d+|(models|online)\.json|arrays\.parquet)"
    r"(\.crc)?"
)
_FOLDER_IN_RESULT = rf"[^/]+|{MODELS}/(items|arrays)|({EXPORTS}|{BAD_ROWS})/[^/]+"


def remove_written(folder: File) -> None:
    """Remove what a job wrote in a run that has no manifest, and the folder if that empties it.

    A symbolic link in the place of a result is removed, and never followed.
    """
    for entry in folder.children():
        name = _without_draft_mark(entry.name)
        if name in RESULTS or name in (MANIFEST, USES) or re.fullmatch(CLAIM, name):
            _remove_result(entry)
        elif re.fullmatch(SCRATCH, name) or is_draft_of_start(entry.name):
            entry.delete()
    # This goes last, so that a folder which is cleared only in part is still known as a run.
    (folder / STARTED).delete()
    remove_if_empty(folder)


def remove_listed(folder: Location, listed: set[str], prefix: str = "") -> None:
    """Remove the `listed` paths of a complete run. `prefix` is the path of `folder` in the run.

    An inventory lists every file. A run of release 0.1.0 lists only its top folders, and in those
    the job's files are known by their names. A symbolic link is removed, and never followed.
    """
    for entry in folder.children():
        # Hadoop keeps a checksum beside each file on a local disk, which goes with that file.
        path = prefix + re.sub(r"^\.(.+)\.crc$", r"\1", entry.name)
        if not entry.is_folder():
            if _is_listed_file(path, listed):
                entry.delete(recursive=False)
        elif _is_listed_folder(path, listed) and not entry.remove_if_link():
            remove_listed(entry, listed, f"{path}/")
            remove_if_empty(entry)


def _is_listed_file(path: str, listed: set[str]) -> bool:
    parts = path.split("/")
    return path in listed or (parts[0] in listed and bool(re.fullmatch(_FILE_IN_RESULT, parts[-1])))


def _is_listed_folder(path: str, listed: set[str]) -> bool:
    if any(each.startswith(f"{path}/") for each in listed):
        return True
    return path.split("/")[0] in listed and bool(re.fullmatch(_FOLDER_IN_RESULT, path))


def is_draft_of_start(name: str) -> bool:
    return name != STARTED and _without_draft_mark(name) == STARTED


def _remove_result(entry: File) -> None:
    if entry.is_link() or not entry.is_folder():
        entry.delete()
    else:
        _remove_from_result(entry)


def _remove_from_result(folder: File) -> None:
    for entry in folder.children():
        if entry.is_link():
            continue
        if not entry.is_folder():
            if re.fullmatch(_FILE_IN_RESULT, _without_draft_mark(entry.name)):
                entry.delete()
        elif re.fullmatch(_WORKING_FOLDER, entry.name):
            entry.delete()
        else:
            _remove_from_result(entry)
    remove_if_empty(folder)


def remove_if_empty(folder: File) -> None:
    if not folder.children():
        folder.delete(recursive=False)


def _without_draft_mark(name: str) -> str:
    draft = re.fullmatch(DRAFT, name)
    return draft[1] if draft else name
