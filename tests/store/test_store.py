import hashlib
import json
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import fsspec
import msgspec
import numpy as np
import pytest
from botocore.exceptions import ClientError
from fsspec.asyn import sync_wrapper
from hypothesis import given, settings
from hypothesis import strategies as st
from s3fs.errors import translate_boto_error

from stream_cp.errors import UserError
from stream_cp.model.schema import Feature, Schema
from stream_cp.store import pointer
from stream_cp.store.files import UrlFiles
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from tests import pets
from tests.broker import free_ports


@pytest.fixture(scope="module")
def s3():
    """The variables that point fsspec at a local S3 server."""
    [port] = free_ports(1)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": "test",
                "AWS_SECRET_ACCESS_KEY": "test",
                "AWS_DEFAULT_REGION": "eu-west-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.terminate()


@pytest.fixture(params=["folder", "s3"])
def url(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return str(tmp_path)
    for name, value in request.getfixturevalue("s3").items():
        monkeypatch.setenv(name, value)
    bucket = f"b{uuid.uuid4().hex}"
    fsspec.filesystem("s3").mkdir(bucket, region_name="eu-west-1")
    return f"s3://{bucket}/pets"


def add(store, model=None, **provenance):
    made = pets.trained()
    return store.add(model or made.model, msgspec.structs.replace(made.provenance, **provenance)).version


def test_a_stored_model_answers_as_it_did(url):
    pets.stocked(url)
    store, rows = Store(url), pets.draw(50, 1).rows
    bundle = store.choose(None)
    np.testing.assert_array_equal(
        bundle.model(rows, []).calibrated, pets.trained().model(rows, []).calibrated
    )
    assert store.teacher(bundle.manifest).dump() == pets.trained().teacher
    assert store.choose("1").version == bundle.version


def test_a_move_from_a_stale_pointer_fails(url):
    store = pets.stocked(url)
    stale, first, second = store.live(), add(store), add(store)
    assert store.move(stale, first, fallback=stale.version, reason="")
    assert Store(url).move(stale, second, fallback=stale.version, reason="") is None
    assert store.live().version == first


def test_of_many_moves_at_once_one_wins(tmp_path):
    seen = pets.stocked(tmp_path).live()
    with ThreadPoolExecutor(8) as pool:
        moves = pool.map(
            lambda n: Store(str(tmp_path)).move(seen, f"{n}-0", fallback=None, reason=""), range(16)
        )
    assert [move for move in moves if move] == [Store(str(tmp_path)).live()]


on_s3 = pytest.mark.parametrize("url", ["s3"], indirect=True)
CONFLICT, MINIO_EXISTS = (409, "ConditionalRequestConflict"), (412, "PreconditionFailed")


def promoted(url, *versions):
    store = Store(url)
    for version in versions:
        store.promote(version, reason="")
    return store


def intercept(monkeypatch, url, answer):
    """Has `answer` take each request to S3. It is given the request's name, and a way to send it on."""
    kind = type(fsspec.url_to_fs(url)[0])
    send = kind._call_s3

    async def call(self, method, *arguments, **keywords):
        return await answer(method, lambda: send(self, method, *arguments, **keywords))

    monkeypatch.setattr(kind, "_call_s3", call)
    monkeypatch.setattr(kind, "call_s3", sync_wrapper(call))
    monkeypatch.setattr("stream_cp.store.files._CONFLICT_PAUSES", (0, 0))


def refuse_puts(monkeypatch, url, *replies):
    """Unlike Amazon's and moto's, MinIO's 412 does not name the condition that failed."""
    left = list(replies)

    async def answer(method, send):
        if method != "put_object" or not left:
            return await send()
        status, code = left.pop(0)
        reply = {"Error": {"Code": code, "Message": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
        raise translate_boto_error(ClientError(reply, "PutObject"))

    intercept(monkeypatch, url, answer)


@on_s3
@pytest.mark.parametrize("reply", [CONFLICT, MINIO_EXISTS])
def test_a_lost_race_counts_as_lost_however_the_store_words_it(url, monkeypatch, reply):
    store = promoted(url, "theirs")
    refuse_puts(monkeypatch, url, reply)
    assert store.move(None, "ours", fallback=None, reason="") is None
    assert store.live().version == "theirs"


@on_s3
def test_a_conflict_that_nobody_won_is_tried_again(url, monkeypatch):
    refuse_puts(monkeypatch, url, CONFLICT, CONFLICT)
    assert Store(url).move(None, "ours", fallback=None, reason="") == Store(url).live()


@on_s3
@pytest.mark.parametrize("replies", [[CONFLICT] * 3, [(403, "AccessDenied")]])
def test_a_write_that_keeps_failing_is_an_error_and_not_a_lost_race(url, monkeypatch, replies):
    refuse_puts(monkeypatch, url, *replies)
    with pytest.raises(OSError, match=replies[0][1]):
        Store(url).move(None, "ours", fallback=None, reason="")


@on_s3
def test_a_write_that_was_sent_twice_has_won(url, monkeypatch):
    async def twice(method, send):
        if method == "put_object":
            await send()
        return await send()

    intercept(monkeypatch, url, twice)
    assert Store(url).move(None, "ours", fallback=None, reason="") == Store(url).live()


def test_a_follower_sees_the_pointer_through_pruning_deletion_and_replacement(url, monkeypatch):
    monkeypatch.setattr(pointer, "KEPT_MOVES", 2)
    follower, by_hand = promoted(url, "a"), UrlFiles(url)
    assert follower.live().version == "a"
    promoted(url, *"bcde")
    pointer.PointerLog(by_hand).prune()
    assert follower.live().version == "e"
    by_hand.remove("live/0000000005.json")
    assert follower.live().version == "d"
    for versions in ("fghi", "j", "klm"):
        by_hand.remove("live")
        promoted(url, *versions)
        assert follower.live().version == versions[-1]
    by_hand.replace("live/0000000003.json", b"")
    with pytest.raises(UserError, match="corrupt"):
        follower.live()
    by_hand.remove("live")
    assert follower.pointer() is None


@on_s3
def test_a_look_at_an_unchanged_pointer_is_one_request_that_lists_one_file(url, monkeypatch):
    store, requests = promoted(url, *"abc"), []
    live = store.live()

    async def counted(method, send):
        reply = await send()
        requests.append((method, reply.get("KeyCount")))
        return reply

    intercept(monkeypatch, url, counted)
    assert store.live() == live
    assert requests == [("list_objects_v2", 1)]


def test_a_remote_store_is_polled_less_often(url):
    assert LiveModel(pets.stocked(url)).poll_seconds == (3 if url.startswith("s3:") else 0.25)


@pytest.mark.parametrize("writes", range(3))
def test_a_write_that_dies_leaves_no_version(url, monkeypatch, writes):
    store, create, left = pets.stocked(url), UrlFiles.create, iter(range(writes))

    def dying(*arguments):
        if next(left, None) is None:
            raise OSError("the disk is full")
        return create(*arguments)

    monkeypatch.setattr(UrlFiles, "create", dying)
    with pytest.raises(OSError, match="full"):
        add(store)
    assert store.versions() == [store.live().version]


def test_pruning_keeps_the_live_model_its_fallback_and_what_a_person_trained(url):
    store = pets.stocked(url)
    first = store.live().version
    made = [add(store, step="refresh", parent=first) for _ in range(6)]
    store.promote(made[0], reason="")
    store.promote(made[1], reason="")
    store.prune(keep=2)
    assert store.versions() == [first, *made[:2], *made[-2:]]


def test_pruning_keeps_a_teacher_that_a_kept_model_needs(tmp_path):
    store, made = pets.stocked(tmp_path), pets.trained()
    refit = msgspec.structs.replace(made.provenance, step="refit", parent="1")
    old, _ = (store.add(made.model, refit, made.teacher).version for _ in range(2))
    store.promote(add(store, step="seal", parent=old, teacher_in=old), reason="")
    store.prune(keep=1)
    assert store.teacher(store.choose(None).manifest).dump() == made.teacher


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: rewrite(folder / "student.bin", lambda data: data[:-9]), "student.bin is corrupt"),
        (lambda folder: rewrite(folder / "seal.json", lambda data: data + b" "), "seal.json is corrupt"),
        (lambda folder: (folder / "seal.json").unlink(), "seal.json is missing"),
        (lambda folder: rewrite(folder / "manifest.json", lambda data: data[:99]), "manifest is corrupt"),
        (
            lambda folder: rewrite(folder / "manifest.json", lambda data: data.replace(b'"cat"', b'"dog"')),
            "was edited",
        ),
        (lambda folder: (folder / "manifest.json").write_text('{"format": 99}'), "upgrade stream-cp"),
    ],
)
def test_a_damaged_bundle_is_refused_by_name_while_the_champion_serves(tmp_path, damage, cause):
    store = pets.stocked(tmp_path)
    live, bad = LiveModel(store), add(store)
    serving = live.predictor.version
    damage(tmp_path / "models" / bad)
    store.promote(bad, reason="")
    live.follow()
    assert live.predictor.version == serving
    assert bad in live.refusal[1]
    assert cause in live.refusal[1]
    assert LiveModel(store).predictor.version == serving


def test_a_scorer_follows_the_pointer_to_other_features_and_back(tmp_path):
    store = pets.stocked(tmp_path)
    live = LiveModel(store)
    schema = Schema((Feature("weight", "number"), *pets.SCHEMA.features[1:]))
    store.promote(add(store, replace(pets.trained().model, schema=schema)), reason="")
    live.follow()
    assert (live.predictor.model.schema, live.refusal) == (schema, None)
    store.promote(store.live().fallback, reason="")
    live.follow()
    assert live.predictor.model.schema == pets.SCHEMA


def test_the_champion_serves_through_an_outage_of_the_store(monkeypatch):
    live = LiveModel(pets.stocked(f"memory://{uuid.uuid4().hex}"))

    def away(*_, **__):
        raise RuntimeError("no route to the bucket")

    with monkeypatch.context() as patch:
        patch.setattr(type(fsspec.filesystem("memory")), "ls", away)
        live.follow()
    assert "no route" in live.refusal[1]
    live.follow()
    assert live.refusal is None


def test_an_empty_store_says_how_to_fill_it(tmp_path):
    with pytest.raises(UserError, match="stream-cp train"):
        Store(str(tmp_path / "new")).live()


def checksum(data):
    return hashlib.sha256(data).hexdigest().encode()


@settings(max_examples=400)
@given(st.data())
def test_a_bundle_with_any_bytes_changed_loads_or_is_refused(data):
    """Even where the checksums were made after the damage."""
    store = pets.stocked(f"memory://{uuid.uuid4().hex}")
    version, memory = store.live().version, fsspec.filesystem("memory")
    folder = f"{store.url}/models/{version}"
    files = {name: memory.cat(f"{folder}/{name}") for name in ("student.bin", "seal.json", "manifest.json")}
    manifest = json.loads(files["manifest.json"]) | {"digest": ""}
    name = data.draw(st.sampled_from(list(files)))
    files["manifest.json"] = json.dumps(manifest).encode()
    damaged = files[name] = bytearray(files[name])
    for _ in range(data.draw(st.integers(1, 3))):
        damaged[data.draw(st.integers(0, 1500)) % len(damaged)] = data.draw(st.integers(0, 255))
    old = manifest["checksums"].get(name, "no checksum").encode()
    unsigned = bytes(files["manifest.json"]).replace(old, checksum(damaged))
    files["manifest.json"] = unsigned.replace(b'"digest": ""', b'"digest": "%s"' % checksum(unsigned))
    memory.pipe({f"{folder}/{name}": bytes(content) for name, content in files.items()})
    try:
        p = store.load(version).model(pets.draw(5).rows, list("abcde")).calibrated
    except UserError as error:
        refusal = str(error)
    else:
        refusal = None
        assert ((p > 0) & (p <= 1)).all()
    assert refusal is None or version in refusal
