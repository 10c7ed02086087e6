"""A real PostgreSQL server, and a real Kafka Connect worker that runs Debezium on it."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

from tests.broker import free_ports
from tests.programs import program

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stream-cp")
JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"


class Postgres:
    def __init__(self, port):
        self.port = port

    def sql(self, statements):
        command = [program("psql"), "-qX", "-v", "ON_ERROR_STOP=1", "-At"]
        address = f"host=127.0.0.1 port={self.port} user=postgres"
        done = subprocess.run([*command, address], input=statements, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@contextmanager
def postgres():
    # Debian keeps the server's programs off the PATH, and the server refuses to run as root.
    initdb = Path(program("initdb", *map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb"))))
    user, port = "nobody" if os.geteuid() == 0 else None, free_ports(1)[0]
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        place = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        subprocess.run(
            [initdb, "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"], check=True, **place
        )
        settings = (
            f"port={port} listen_addresses=127.0.0.1 unix_socket_directories= wal_level=logical fsync=off"
        )
        command = [initdb.with_name("postgres"), "-D", folder, *(f"--{each}" for each in settings.split())]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **place) as process:
            try:
                ready = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
                while subprocess.run(ready).returncode:
                    assert process.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.1)
                yield Postgres(port)
            finally:
                process.send_signal(3)


def debezium(database, name, table, **settings):
    """The settings of a connector that writes a table's changes to the topic NAME.public.TABLE."""
    return {
        "name": name,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": "127.0.0.1",
        "database.port": database.port,
        "database.user": "postgres",
        "database.dbname": "postgres",
        "plugin.name": "pgoutput",
        "slot.name": name,
        "publication.name": name,
        "topic.prefix": name,
        "table.include.list": f"public.{table}",
        "poll.interval.ms": 50,
    } | {key.replace("_", "."): value for key, value in settings.items()}


@contextmanager
def connect_worker(broker, database, folder, connectors):
    """Runs until the block ends, which begins once every connector streams the database's changes."""
    worker = {
        "bootstrap.servers": broker,
        "listeners": f"http://127.0.0.1:{free_ports(1)[0]}",
        "key.converter": JSON_CONVERTER,
        "value.converter": JSON_CONVERTER,
        "offset.storage.file.filename": folder / "offsets",
        "plugin.discovery": "service_load",
    }
    (folder / "worker.properties").write_text("".join(f"{key}={value}\n" for key, value in worker.items()))
    for each in connectors:
        (folder / f"{each['name']}.json").write_text(
            json.dumps({key: str(value) for key, value in each.items()})
        )
    java = [program("java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{_jars()}/*"]
    files = ["worker.properties", *(f"{each['name']}.json" for each in connectors)]
    command, log = [*java, "org.apache.kafka.connect.cli.ConnectStandalone", *files], folder / "connect.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            deadline, names = time.monotonic() + 240, {each["name"] for each in connectors}
            while not names <= set(
                database.sql("SELECT slot_name FROM pg_replication_slots WHERE active").split()
            ):
                assert process.poll() is None, log.read_text()[-4000:]
                assert time.monotonic() < deadline, log.read_text()[-4000:]
                time.sleep(0.5)
            yield
        finally:
            process.kill()


def _jars():
    jars = CACHE / f"connect-{zlib.crc32(POM.read_bytes())}"
    if not jars.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as staging:
            copy = ["dependency:copy-dependencies", f"-DoutputDirectory={staging}/jars"]
            subprocess.run([program("mvn"), "--quiet", "--batch-mode", "-f", POM, *copy], check=True)
            Path(staging, "jars").rename(jars)
    return jars
