"""The model store: immutable bundles, and the pointer to the one that serves.

A bundle's manifest is written last and removed first, so a version either exists whole or does not exist.
"""

import getpass
import hashlib
import os
import re
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from stream_cp.errors import UserError, suggestion
from stream_cp.model.bundle import FORMAT, Bundle, Manifest, Provenance
from stream_cp.model.calibration import Calibration
from stream_cp.model.columns import pack, unpack
from stream_cp.model.libraries import compare_versions, library_versions
from stream_cp.model.model import Model, Student
from stream_cp.model.network import Network
from stream_cp.model.passed import Passed
from stream_cp.model.regression import RegressionModel
from stream_cp.model.schema import Rows
from stream_cp.model.segments import SegmentOffsets
from stream_cp.model.students import Exact, load_student, needs_format_2
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.storing import load_teacher, try_teacher
from stream_cp.model.trial import Trial
from stream_cp.settings.recipe import TaskName
from stream_cp.store.archive import Archive
from stream_cp.store.files import Files, MemoryFiles, UrlFiles
from stream_cp.store.fleet import Fleet
from stream_cp.store.pointer import Pointer, PointerLog

_VERSION = re.compile(r"(\d+)-[0-9a-f]{8}")
_MANIFEST, _STUDENT, _CALIBRATION, _TEACHER = "manifest.json", "student.bin", "seal.json", "teacher.bin"
_TEACHER_CALIBRATION = "teacher-seal.json"
_OFFSETS = "segments.bin"
_UNREADABLE = (ValueError, LookupError)
"""What a stored student or teacher raises when its bytes are not what they should be."""
_PLAIN_TEACHERS = ("linear", "forest", "boosting", "logged")
"""No library's version decides whether these can be opened."""


class _Format(msgspec.Struct):
    format: int


class Store:
    def __init__(self, location: str | Files, clock: Callable[[], float] = time.time) -> None:
        self._files = UrlFiles(location) if isinstance(location, str) else location
        # Nobody can read the history of a store in memory, and it would grow for as long as the process lives.
        self._archive = None if isinstance(self._files, MemoryFiles) else Archive(self._files)
        self._pointers, self.fleet = PointerLog(self._files, self._archive), Fleet(self._files)
        self._clock = clock
        self.url = self._files.url
        self.poll_seconds = self._files.poll_seconds
        """How long to wait between two looks at the pointer. It is longer if each is a billed request."""

    def add(
        self,
        model: Model,
        provenance: Provenance,
        teacher: bytes | None = None,
        teacher_calibration: Calibration | None = None,
    ) -> Bundle:
        """Stores a new version, which does not serve until the pointer moves to it."""
        self.check_task(model.schema.task)
        number = max(map(_number, self._folders()), default=0) + 1
        version = f"{number}-{secrets.token_hex(4)}"
        parts = {_STUDENT: model.student.dump(), _CALIBRATION: model.calibration.dump()}
        if model.offsets:
            parts[_OFFSETS] = pack(model.offsets)
        said = {name: getattr(provenance, name) for name in Provenance.__struct_fields__}
        if teacher is not None:
            parts[_TEACHER], said["teacher_in"] = teacher, version
            if teacher_calibration is not None:
                parts[_TEACHER_CALIBRATION] = teacher_calibration.dump()
        manifest = Manifest(
            **said,
            format=_lowest_format(model),
            version=version,
            created=self._clock(),
            classes=model.classes,
            schema=model.schema,
            score=model.score,
            calibration=model.calibration.id,
            checksums={name: _digest(data) for name, data in parts.items()},
            libraries=library_versions(),
            target=model.target if isinstance(model, RegressionModel) else None,
        )
        manifest = msgspec.structs.replace(manifest, digest=_digest(_written(manifest)))
        parts[_MANIFEST] = _written(manifest)
        for name, data in parts.items():
            self._files.create(f"models/{version}/{name}", data)
        return Bundle(manifest, model)

    def check_task(self, task: TaskName) -> None:
        """A store holds models of one task, so that no promotion changes the kind of message that consumers get."""
        if (own := self.task()) not in (None, task):
            raise UserError(
                f"{self.url} holds models for {own}, and this one is for {task}; give another --store"
            )

    def task(self) -> TaskName | None:
        """That of the newest version that can be read."""
        for version in reversed(self._folders()):
            with suppress(UserError):
                return self.manifest(version).schema.task
        return None

    def versions(self) -> list[str]:
        """Oldest first."""
        return [version for version in self._folders() if _MANIFEST in self._files.names(f"models/{version}")]

    def find(self, name: str) -> str:
        """The version that a person means by its whole name, or by its number."""
        if not (versions := self.versions()):
            raise UserError(f"{self.url} holds no models; check --store")
        found = [version for version in versions if name in (version, str(_number(version)))]
        if len(found) != 1:
            how_many = "more than one" if found else "no"
            raise UserError(
                f'{self.url} has {how_many} model "{name}"; {suggestion(name, found or versions)}'
            )
        return found[0]

    def manifest(self, version: str) -> Manifest:
        data = self._read(version, _MANIFEST)
        try:
            found = msgspec.json.decode(data, type=_Format).format
            if found > FORMAT:
                raise self._refusal(version, f"it has format {found}, newer than {FORMAT}; upgrade stream-cp")
            manifest = msgspec.json.decode(data, type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._refusal(version, f"its manifest is corrupt ({error})") from error
        if manifest.digest != _digest(data.replace(f'"{manifest.digest}"'.encode(), b'""')):
            raise self._refusal(version, "its manifest is corrupt or was edited: its checksum differs")
        if manifest.version != version:
            raise self._refusal(version, f"its manifest is that of {manifest.version}")
        return manifest

    def pruned_manifest(self, name: str) -> dict[str, Any] | None:
        """What the history keeps of a version that was pruned. `name` is its whole name, or its number."""
        if self._archive is None or not (name.isdecimal() or _VERSION.fullmatch(name)):
            return None
        return self._archive.manifest(_number(name), None if name.isdecimal() else name)

    def calibration(self, manifest: Manifest, name: str = _CALIBRATION) -> Calibration:
        data = self._part(manifest, name)
        try:
            return Calibration.load(data)
        except ValueError as error:
            raise self._refusal(manifest.version, f"{name} is corrupt ({error})") from error

    def offsets(self, manifest: Manifest) -> SegmentOffsets | None:
        if _OFFSETS not in manifest.checksums:
            return None
        try:
            return unpack(self._part(manifest, _OFFSETS), SegmentOffsets)
        except msgspec.DecodeError as error:
            raise self._refusal(manifest.version, f"{_OFFSETS} is corrupt ({error})") from error

    def load(self, version: str) -> Bundle:
        manifest = self.manifest(version)
        calibration, data = self.calibration(manifest), self._part(manifest, _STUDENT)
        offsets = self.offsets(manifest)
        try:
            model = manifest.model(student_of(manifest, data), calibration, offsets)
            model.check()
        except _UNREADABLE as error:
            cause = _with_versions(error, manifest) if manifest.recipe.student == "exact" else str(error)
            raise self._refusal(version, cause) from error
        return Bundle(manifest, model)

    def choose(self, name: str | None) -> Bundle:
        """The version that a person named, or else the live one."""
        return self.load(self.live().version if name is None else self.find(name))

    def teacher(self, manifest: Manifest, probe: Rows | None = None) -> Teacher | None:
        """The stored teacher that a model was distilled from, if it has one.

        Raises `UserError` if it cannot be opened, or if its library breaks down on the `probe` rows.
        """
        if manifest.teacher_in is None:
            return None
        holder = self.manifest(manifest.teacher_in)
        data = self._part(holder, _TEACHER)
        try:
            teacher = load_teacher(data, manifest.recipe, manifest.schema, holder.classes)
            if probe is not None:
                try_teacher(teacher, probe, refitted=not manifest.frozen_teacher)
        except _UNREADABLE as error:
            raise UserError(
                f"cannot load the teacher of model {holder.version} from {self.url}: {_with_versions(error, holder)}"
            ) from error
        return teacher

    def exact(self, bundle: Bundle, probe: Rows | None = None) -> Model | None:
        """The teacher, calibrated on the same rows as this bundle's student, if the bundle has both."""
        manifest, recipe = bundle.manifest, bundle.manifest.recipe
        if recipe.student == "exact":
            return bundle.model
        if (
            _TEACHER_CALIBRATION not in manifest.checksums
            or (teacher := self.teacher(manifest, probe)) is None
        ):
            return None
        exact = Exact(teacher, Rows.of_numbers(np.empty((0, 0))))
        return Model(
            manifest.schema,
            manifest.classes,
            exact,
            recipe.scoring,
            self.calibration(manifest, _TEACHER_CALIBRATION),
        )

    def live(self) -> Pointer:
        if (pointer := self.pointer()) is None:
            if staged := self._folders():
                raise UserError(
                    f"{self.url} has no live model; make one live with `stream-cp models promote {staged[-1]}`"
                )
            raise UserError(
                f"{self.url} holds no model; make one with `stream-cp train DATA --store {self.url}`"
            )
        return pointer

    def check_reachable(self) -> None:
        """Raises `OSError` if a store that has a live model seems to have none, as when its disk is not mounted.

        A service asks this before it writes, or it would start a new store in the place of the one that is away.
        """
        if not self._pointers.moves():
            raise FileNotFoundError(f"the model store {self.url} is away, or has been emptied")

    def pointer(self) -> Pointer | None:
        return self._pointers.latest()

    def history(self) -> list[Pointer]:
        """The pointer's recent moves, oldest first."""
        return [self._pointers.read(move) for move in self._pointers.moves()]

    def whole_history(self) -> list[Pointer]:
        """Every move that was ever made, oldest first."""
        return self._pointers.every()

    def move(
        self,
        expected: Pointer | None,
        version: str,
        *,
        fallback: str | None,
        reason: str,
        by: str = "",
        pinned: bool = False,
        trial: Trial | None = None,
    ) -> Pointer | None:
        """Makes a version live if the pointer is still `expected`. None if somebody else has moved it."""
        pointer = Pointer(
            move=expected.move + 1 if expected else 1,
            version=version,
            fallback=fallback,
            pinned=pinned,
            time=self._clock(),
            reason=reason,
            by=by or _user(),
            trial=trial,
        )
        return pointer if self._pointers.append(pointer) else None

    def promote(self, version: str, *, reason: str, pinned: bool = False) -> Pointer:
        """Makes a version live, whatever serves now. It ends any trial."""
        while True:
            old = self.pointer()
            fallback = None if old is None else old.fallback if old.version == version else old.version
            if new := self.move(old, version, fallback=fallback, reason=reason, pinned=pinned):
                return new

    def amend(self, change: Callable[[Pointer], Pointer | None], by: str = "") -> Pointer | None:
        """Makes the move that `change` gives for the present pointer, unless it gives None."""
        while new := change(old := self.live()):
            new = msgspec.structs.replace(new, move=old.move + 1, time=self._clock(), by=by or _user())
            if self._pointers.append(new):
                return new
        return None

    def repair_state(self, pipeline: str) -> bytes | None:
        """What a pipeline's recalibrator last saved, if anything."""
        try:
            return self._files.read(_repair_path(pipeline))
        except FileNotFoundError:
            return None

    def save_repair_state(self, pipeline: str, data: bytes) -> None:
        self._files.replace(_repair_path(pipeline), data)

    def prune(self, keep: int) -> None:
        """Removes what the recalibrator made, but for the newest `keep` of each step.

        The live model, its fallback, a candidate on trial, the teachers of what stays, and whatever a person trained
        are kept. The manifests of the others go to the history first.
        """
        pointer, kept, teachers = self.live(), dict[str, int](), set[str | None]()
        in_use = pointer.version, pointer.fallback, pointer.trial and pointer.trial.version
        for version in reversed(self.versions()):
            try:
                manifest = self.manifest(version)
            except UserError:
                continue  # What cannot be read may be a later release's, and is not ours to remove.
            kept[manifest.step] = kept.get(manifest.step, 0) + 1
            needed = version in (*in_use, *teachers) or manifest.parent is None
            if needed or kept[manifest.step] <= keep:
                teachers.add(manifest.teacher_in)
            else:
                if self._archive:
                    self._archive.add_manifest(manifest, _number(version), self._read(version, _MANIFEST))
                self._files.remove(f"models/{version}/{_MANIFEST}")
                self._files.remove(f"models/{version}")
        self._pointers.prune()

    def _folders(self) -> list[str]:
        return sorted(filter(_VERSION.fullmatch, self._files.names("models")), key=_number)

    def _part(self, manifest: Manifest, name: str) -> bytes:
        data = self._read(manifest.version, name)
        if _digest(data) != manifest.checksums.get(name):
            raise self._refusal(manifest.version, f"{name} is corrupt or truncated: its checksum differs")
        return data

    def _read(self, version: str, name: str) -> bytes:
        if not _VERSION.fullmatch(version):
            raise self._refusal(version, "that is not the name of a version")
        try:
            return self._files.read(f"models/{version}/{name}")
        except FileNotFoundError as error:
            raise self._refusal(version, f"{name} is missing") from error

    def _refusal(self, version: str, cause: str) -> UserError:
        return UserError(f"cannot load model {version} from {self.url}: {cause}")


def _lowest_format(model: Model) -> int:
    if model.schema.regression:
        return 4
    if model.schema.text_columns or model.schema.segments:
        return 3
    return 2 if needs_format_2(model.student) or model.schema.needs_format_2 else 1


def _with_versions(error: Exception, manifest: Manifest) -> str:
    if manifest.recipe.teacher in _PLAIN_TEACHERS:
        return str(error)
    return f"{error}; {compare_versions(manifest.libraries)}"


def _user() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        # A container may run under a user id that has no name.
        name = f"user {os.getuid()}"
    return f"{name}@{socket.gethostname()}"


def _repair_path(pipeline: str) -> str:
    return f"repair/{pipeline}.json"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _written(manifest: Manifest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest))


def _number(version: str) -> int:
    return int(version.partition("-")[0])


def student_of(manifest: Manifest, data: bytes) -> Student:
    if manifest.recipe.student == "network":
        return Network.load(data)
    if (manifest.recipe.teacher, manifest.recipe.student) == ("logged", "exact"):
        return Passed(len(manifest.classes))
    return load_student(data, manifest.recipe, manifest.schema, manifest.classes)
