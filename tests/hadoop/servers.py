"""Starts the servers on loopback, with the jars that `make test-hadoop` has fetched."""

import json
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pyspark

from tests.processes import ROOT, kill, start

HOST = "127.0.0.1"
FETCHED = ROOT / "build/hadoop"
SPARK_JARS = Path(pyspark.__file__).parent / "jars"
PLAIN = {"spark.hadoop.fs.plain.impl": "PlainFileSystem"}
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def class_path(*folders):
    return ":".join(f"{FETCHED / folder}/*" for folder in folders)


class Hadoop:
    """HDFS, YARN with one node, and a Hive metastore."""

    def __init__(self, folder):
        self.folder, self.conf = folder, folder / "conf"
        site = ElementTree.parse(self.conf / "core-site.xml").findall("property")
        values = {each.findtext("name"): each.findtext("value") for each in site}
        self.hdfs = values["fs.defaultFS"]
        self.metastore = values["hive.metastore.uris"]

    def container_logs(self):
        """All that YARN keeps of the containers, their launch scripts included."""
        files = self.folder.glob("**/*logDir*/application_*/container_*/*")
        return "\n".join(file.read_text(errors="replace") for file in sorted(files))


@contextmanager
def hadoop_in(folder):
    java = [
        "java", *QUICK_JVM.split(), "-Xmx1g", "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "--add-opens=java.base/java.net=ALL-UNNAMED", f"-Djava.io.tmpdir={folder}",
        "-cp", f"{class_path('servers')}:{SPARK_JARS}/*", Path(__file__).with_name("Servers.java"),
    ]  # fmt: skip
    with _server(java, folder, "The servers are up."):
        yield Hadoop(folder)


class S3:
    bucket = "s3a://shop"

    def __init__(self, port):
        self.secret = secrets.token_hex(16)
        # With all of these given, the client looks for neither credentials nor a host elsewhere.
        self.properties = {
            "spark.hadoop.fs.s3a.endpoint": f"http://{HOST}:{port}",
            "spark.hadoop.fs.s3a.endpoint.region": "us-east-1",
            "spark.hadoop.fs.s3a.path.style.access": "true",
            "spark.hadoop.fs.s3a.aws.credentials.provider": (
                "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
            ),
            "spark.hadoop.fs.s3a.access.key": "the-jobs-key",
            "spark.hadoop.fs.s3a.secret.key": "${S3_SECRET}",
        }


@contextmanager
def s3_in(folder):
    """SeaweedFS with one bucket."""
    names = [
        f"{part}.port{end}" for part in ("master", "volume", "filer", "s3") for end in ("", ".grpc")
    ]
    with ExitStack() as held:
        ports = {
            n: held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for n in names
        }
    s3 = S3(ports["s3.port"])
    keys = [{"accessKey": "the-jobs-key", "secretKey": s3.secret}]
    user = {"name": "shop", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    weed = [
        "weed", "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64", "-volume.max=32", "-s3", "-s3.config=users.json",
        "-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items()),
    ]  # fmt: skip
    with _server(weed, folder, "Start Seaweed S3 API Server"):
        master = f"-master={HOST}:{ports['master.port']}.{ports['master.port.grpc']}"
        create = b"s3.bucket.create -name shop\n"
        subprocess.run(
            ["weed", "shell", master], input=create, capture_output=True, check=True, timeout=60
        )
        yield s3


@contextmanager
def _server(command, folder, ready):
    log = folder / "server.log"
    with log.open("w") as output:
        process = start(command, folder, output, stdin=subprocess.PIPE)
    try:
        deadline = time.monotonic() + 180
        while ready not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-5000:]
            time.sleep(0.2)
        yield
    finally:
        kill(process)
