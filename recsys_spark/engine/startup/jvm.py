"""Starts Spark's JVM so that it shows no property to other users, and never outlives Python."""

import multiprocessing
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway
from pyspark.serializers import UTF8Deserializer, read_int

from recsys_spark.engine.cleanup.scratch import temporary_folder
from recsys_spark.errors import ConfigError

# The guard leads a process group that the JVM joins. Its input is a pipe from Python, which
# closes however Python ends. It then stops the group, by force if that takes ten seconds. Its
# output is the reading end of a pipe that the JVM holds open, which tells when the JVM has gone.
_GUARD = """
trap '' HUP INT TERM
read _
kill -s TERM 0
(sleep 10; kill -s KILL 0) &
read _ <&1
kill -s KILL 0
"""
_JAVA_OPTIONS = "spark.driver.defaultJavaOptions", "spark.driver.extraJavaOptions"


class Jvm:
    """The processes of one driver, and the folder for all their temporary files."""

    def __init__(self, background_work: Callable[[], None] | None = None) -> None:
        """`background_work` runs in a forked process, which ends with the JVM at the latest."""
        has_ended, self._still_running = os.pipe()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=has_ended,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        os.close(has_ended)
        if background_work:
            multiprocessing.get_context("fork").Process(
                target=self._run_guarded, args=(background_work,), daemon=True
            ).start()
        self.folder, self._claim = temporary_folder()

    def launch(self, properties: dict[str, str], log: IO[bytes] | None) -> Any:
        """Start the JVM, and give the Py4J gateway to it. Its output goes to `log`."""
        settings = self.folder / "launch"
        settings.mkdir()
        address = settings / "address"
        environment = os.environ | {
            "SPARK_CONNECT_MODE": "0",
            "SPARK_SUBMIT_OPTS": _with_temporary_folder(self.folder),
            "_PYSPARK_DRIVER_CONN_INFO_PATH": str(address),
        }
        try:
            process = subprocess.Popen(
                _command(properties, settings),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
                pass_fds=[self._still_running],
                process_group=self._guard.pid,
            )
        finally:
            os.close(self._still_running)
        while not address.exists():
            if process.poll() is not None:
                _require_java()
                raise RuntimeError(f"Spark's JVM ended at its start, with status {process.poll()}.")
            time.sleep(0.02)
        gateway = _connect(address)
        gateway.proc = process
        shutil.rmtree(settings)
        return gateway

    def stop(self) -> None:
        """End the processes, wait for them, and remove their files."""
        self._guard.communicate()
        self._claim.release()

    def _run_guarded(self, work: Callable[[], None]) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.setpgid(0, self._guard.pid)
        # The guard waits until every copy of these pipes is closed.
        assert self._guard.stdin
        self._guard.stdin.close()
        os.close(self._still_running)
        work()


def _command(properties: dict[str, str], folder: Path) -> list[str]:
    """Anyone can read a command line, so the properties go into files in this private folder."""
    home = Path(_find_spark_home())
    arguments = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", "pyspark-shell"))
    lines = []
    for key, value in properties.items():
        if key in _JAVA_OPTIONS:
            value = _as_argument_file(key, value, folder / key)
        lines.append(f"{_escaped(key)}={_escaped(value)}\n")
    # Spark reads only one file of properties, so ours begins with the one that it would have read.
    defaults, arguments = _take_defaults(arguments, home)
    file = folder / "spark.properties"
    file.write_bytes(defaults + b"\n\n" + "".join(lines).encode())
    return [str(home / "bin" / "spark-submit"), "--properties-file", str(file), *arguments]


def _take_defaults(arguments: list[str], home: Path) -> tuple[bytes, list[str]]:
    """The content of the user's own properties file, and the arguments without its name."""
    for at, argument in enumerate(arguments[:-1]):
        option, _, name = argument.partition("=")
        if option == "--properties-file":
            rest = arguments[at + 1 :]
            return Path(name or rest.pop(0)).read_bytes(), arguments[:at] + rest
    file = Path(os.environ.get("SPARK_CONF_DIR") or home / "conf", "spark-defaults.conf")
    return file.read_bytes() if file.is_file() else b"", arguments


def _escaped(text: str) -> str:
    """Text for a Java properties file, where these characters would have a meaning."""
    return re.sub(r"[\x00-\x20\\=:#!]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _as_argument_file(key: str, options: str, file: Path) -> str:
    """Java options, which Spark would put on the command line, as a reference to this file."""
    try:
        words = shlex.split(options)
    except ValueError as error:
        raise ConfigError(f"{key} cannot be split into options: {error}.") from None
    # Java does not read one argument file from within another.
    other_files = [word for word in words if word.startswith("@")]
    quoted = (re.sub(r'(["\\])', r"\\\1", word) for word in words if word not in other_files)
    file.write_bytes(os.fsencode("".join(f'"{word}"\n' for word in quoted)))
    return shlex.join([f"@{file}", *other_files])


def _with_temporary_folder(folder: Path) -> str:
    """SPARK_SUBMIT_OPTS with this as Java's temporary folder, unless the user names another."""
    given = os.environ.get("SPARK_SUBMIT_OPTS", "")
    # Java reads these two before its command line, where the last option of a name wins.
    earlier = os.environ.get("JAVA_TOOL_OPTIONS", "") + os.environ.get("JDK_JAVA_OPTIONS", "")
    if "java.io.tmpdir" in earlier:
        return given
    return f"{shlex.quote(f'-Djava.io.tmpdir={folder}')} {given}"


def _connect(address: Path) -> Any:
    """PySpark connects to a running JVM if the environment names one, as under spark-submit."""
    with address.open("rb") as file:
        os.environ["PYSPARK_GATEWAY_PORT"] = str(read_int(file))
        os.environ["PYSPARK_GATEWAY_SECRET"] = UTF8Deserializer().loads(file)
    try:
        return launch_gateway()
    finally:
        del os.environ["PYSPARK_GATEWAY_PORT"], os.environ["PYSPARK_GATEWAY_SECRET"]


def _require_java() -> None:
    """A Mac has a `java` program even without Java, so only running it tells."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{home}/bin/java" if home else "java")
    said = subprocess.run([java, "--version"], capture_output=True).stdout if java else b""
    version = re.search(rb"\d+", said)
    if not version or int(version[0]) < 17:  # Spark itself starts on none that is older.
        raise ConfigError(
            "Java 25 is needed, and is neither on PATH nor under JAVA_HOME. Install it with "
            "'apt install openjdk-25-jre-headless' or 'brew install --cask temurin@25'."
        )
