"""A zip file whose manifest holds the hash of every other member."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Literal
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import msgspec
from msgspec import Struct

from evaltap.core.audit import BundleVerification
from evaltap.core.errors import InputError
from evaltap.core.limits import MEBIBYTE

MANIFEST = "manifest.json"
_FORMAT_VERSION = 1
_MAX_MANIFEST_BYTES = 16 * MEBIBYTE
_UNREADABLE = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class _Member(Struct):
    sha256: str
    size: int


class _Manifest(Struct):
    format: Literal["evaltap-bundle"]
    version: int
    run: str
    members: dict[str, _Member]


def write_archive(path: Path, run: str, members: Mapping[str, Iterable[bytes]]) -> str:
    """The same members give the same bytes. Returns the manifest's hash."""
    unfinished = path.with_name(f"{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with ZipFile(unfinished, "w") as archive:
                written = {name: _write(archive, name, members[name]) for name in sorted(members)}
                manifest = msgspec.json.encode(_Manifest("evaltap-bundle", _FORMAT_VERSION, run, written))
                digest = _write(archive, MANIFEST, [msgspec.json.format(manifest), b"\n"]).sha256
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write here: {error.strerror}.", "Choose another file.", place=str(path)) from None
    return digest


def _write(archive: ZipFile, name: str, pieces: Iterable[bytes]) -> _Member:
    entry, hashed, size = ZipInfo(name), sha256(), 0
    entry.compress_type, entry.create_system, entry.external_attr = ZIP_DEFLATED, 3, 0o100644 << 16
    with archive.open(entry, "w", force_zip64=True) as member:
        for piece in pieces:
            size += member.write(piece)
            hashed.update(piece)
    return _Member(hashed.hexdigest(), size)


def verify_archive(path: Path, digest: str | None) -> BundleVerification:
    """Nothing is extracted, and no member is read beyond the size that the manifest gives it."""
    fix = "`evaltap bundle RUN --out FILE` writes one."
    try:
        with ZipFile(path) as archive:
            entries = Counter(archive.namelist())
            with archive.open(MANIFEST) as file:
                text = file.read(_MAX_MANIFEST_BYTES) if _is_plain(archive.getinfo(MANIFEST)) else b""
            manifest = msgspec.json.decode(text, type=_Manifest)
            if manifest.version > _FORMAT_VERSION:
                raise InputError("This bundle is from a newer evaltap.", "Upgrade evaltap.", place=str(path))
            listed = manifest.members
            changed = [name for name in listed if name in entries and not _matches(archive, name, listed[name])]
    except KeyError:
        raise InputError(f"This is not a bundle: it has no {MANIFEST}.", fix, place=str(path)) from None
    except (*_UNREADABLE, msgspec.DecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"This cannot be read as a bundle: {reason}.", fix, place=str(path)) from None
    missing = [name for name in listed if name not in entries]
    # Of two members with one name, a tool that extracts may keep the one that was not checked.
    added = list(entries - Counter([*listed, MANIFEST]))
    found = sha256(text).hexdigest()
    matches = None if digest is None else digest.strip().lower() == found
    return BundleVerification(
        file=str(path),
        run=manifest.run,
        intact=not (changed or missing or added or matches is False),
        digest=found,
        digest_matches=matches,
        members=len(listed),
        changed=changed,
        missing=missing,
        added=added,
    )


def _is_plain(entry: ZipInfo) -> bool:
    """Other methods can turn a few bytes into more than memory holds."""
    return entry.compress_type in (ZIP_STORED, ZIP_DEFLATED)


def _matches(archive: ZipFile, name: str, member: _Member) -> bool:
    entry, hashed = archive.getinfo(name), sha256()
    if entry.file_size != member.size or not _is_plain(entry):
        return False
    try:
        with archive.open(entry) as file:
            while piece := file.read(MEBIBYTE):
                hashed.update(piece)
    except _UNREADABLE:
        return False
    return hashed.hexdigest() == member.sha256
