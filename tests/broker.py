"""Real Apache Kafka brokers for tests: one shared by the session, and private ones to restart or secure."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.programs import program

RUN_LOCAL = Path(__file__).parents[1] / "services" / "kafka" / "run-local"
IMAGE = "confluentinc/cp-kafka:7.9.1"
START_SECONDS = 300  # The first start downloads Kafka.


def free_ports(count, *, in_a_row=False):
    while in_a_row:
        ports = range(first := free_ports(1)[0], first + count)
        with suppress(OSError, OverflowError), ExitStack() as stack:
            for port in ports:
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return list(ports)
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class LocalBroker:
    """A broker on loopback that keeps its address and data across `stop`, `kill` and `start`.

    Use it in a `with` block, which starts it, and in the end removes all trace of it.
    """

    def __init__(self, *properties):
        program("java")
        program("mvn")
        self.port, self.controller_port, self.secure_port = free_ports(3)
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        self.properties = list(properties)
        self._process = None

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self.start()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        log = self.folder / "broker.log"
        own = {
            "KAFKA_DATA": str(self.folder / "data"),
            "KAFKA_CONTROLLER_PORT": str(self.controller_port),
            "TMPDIR": str(self.folder),
        }
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [RUN_LOCAL, str(self.port), *self.properties],
                env=os.environ | own,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the broker did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)

    def stop(self):
        """An orderly shutdown."""
        self._process.terminate()
        self._process.wait(60)
        self._process = None

    def kill(self):
        """A crash."""
        if self._process is not None and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._process = None

    def restart(self):
        self.stop()
        self.start()


class Cluster(ExitStack):
    """Brokers that are each a controller too, and that each keep a copy of every partition."""

    def __init__(self, size, *properties):
        super().__init__()
        self.brokers = [LocalBroker() for _ in range(size)]
        self.address = ",".join(broker.address for broker in self.brokers)
        voters = ",".join(f"{n}@127.0.0.1:{each.controller_port}" for n, each in enumerate(self.brokers, 1))
        copies = ("default", "offsets.topic", "transaction.state.log")
        for node, broker in enumerate(self.brokers, 1):
            broker.properties = [
                f"node.id={node}",
                f"controller.quorum.voters={voters}",
                *(f"{kind}.replication.factor={size}" for kind in copies),
                *(
                    f"{name}={size // 2 + 1}"
                    for name in ("min.insync.replicas", "transaction.state.log.min.isr")
                ),
                *properties,
            ]

    def __enter__(self):
        with ExitStack() as undo, ThreadPoolExecutor() as threads:
            for broker in self.brokers:
                undo.push(broker)
            # None of them is up until most of them are.
            list(threads.map(LocalBroker.start, self.brokers))
            self.push(undo.pop_all())
        return self


class SecureBroker(LocalBroker):
    """Adds a SASL_SSL listener, `secure_address`, with every mechanism. The plain `address` has every right.

    `USER` may do anything. `GUEST` has the same password, with PLAIN only, and no rights without ACLs.
    """

    USER, GUEST, PASSWORD = "alice", "guest", "correct-horse-7c1f"
    MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")

    def __init__(self, *properties):
        program("openssl")
        super().__init__()
        self.secure_address = f"127.0.0.1:{self.secure_port}"
        self.ca_file, key = self.certificate("broker")
        keystore = self.folder / "keystore.pem"
        keystore.write_text(key.read_text() + self.ca_file.read_text())
        claims = {"sub": self.USER, "iat": int(time.time()), "exp": int(time.time()) + 86400}
        # Kafka's built-in validator takes unsigned tokens.
        self.token = f"{_base64({'alg': 'none'})}.{_base64(claims)}."
        users = f'user_{self.USER}="{self.PASSWORD}" user_{self.GUEST}="{self.PASSWORD}"'
        modules = {
            "plain": f"plain.PlainLoginModule required {users}",
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="k"',
        }
        self.properties = [
            f"listeners=PLAINTEXT://{self.address},SASL_SSL://{self.secure_address},"
            f"CONTROLLER://127.0.0.1:{self.controller_port}",
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type=PEM",
            f"ssl.keystore.location={keystore}",
            f"sasl.enabled.mechanisms={','.join(self.MECHANISMS)}",
            *(
                f"listener.name.sasl_ssl.{name}.sasl.jaas.config=org.apache.kafka.common.security.{module};"
                for name, module in modules.items()
            ),
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            f"super.users=User:ANONYMOUS;User:{self.USER}",
            *properties,
        ]

    def certificate(self, name):
        """A new self-signed certificate for 127.0.0.1, and its key."""
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}".split()
        command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    def start(self):
        from kafka.admin import KafkaAdminClient, ScramMechanism, UserScramCredentialUpsertion

        super().start()
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                admin.alter_user_scram_credentials(
                    [UserScramCredentialUpsertion(self.USER, mechanism, self.PASSWORD)]
                )

    def environment(self, mechanism="PLAIN"):
        """The variables with which `stream-cp` logs in."""
        oauth = mechanism == "OAUTHBEARER"
        login = (
            {"SASL_TOKEN": self.token}
            if oauth
            else {"SASL_USERNAME": self.USER, "SASL_PASSWORD": self.PASSWORD}
        )
        settings = {
            "BOOTSTRAP_SERVERS": self.secure_address,
            "SECURITY_PROTOCOL": "SASL_SSL",
            "SSL_CA_FILE": str(self.ca_file),
            "SASL_MECHANISM": mechanism,
        }
        return {f"STREAM_CP_{name}": value for name, value in (settings | login).items()}


def _base64(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")


def _docker_answers():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def kafka():
    """The address of a broker that all tests share, so each should name its own topics."""
    if not _docker_answers():
        with LocalBroker() as broker:
            yield broker.address
        return
    from testcontainers.kafka import KafkaContainer

    container = KafkaContainer(IMAGE).with_kraft()
    for name, value in {
        "TRANSACTION_STATE_LOG_REPLICATION_FACTOR": 1,
        "TRANSACTION_STATE_LOG_MIN_ISR": 1,
        "TRANSACTION_STATE_LOG_NUM_PARTITIONS": 1,
        "TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS": 1000,
        "GROUP_MIN_SESSION_TIMEOUT_MS": 1000,
    }.items():
        container.with_env(f"KAFKA_{name}", str(value))
    with container:
        yield container.get_bootstrap_server()


@pytest.fixture(scope="session")
def secure_kafka():
    with SecureBroker() as broker:
        yield broker
