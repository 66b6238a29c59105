"""The user's cache of compiled shaders. Trouble with it costs time, never a result."""

import contextlib
import hashlib
import logging
import os
from pathlib import Path

# Entries are spread over 16 folders by their key's first digit, so that a write has few to survey.
MAX_BYTES = 128 << 20
_FOLDERS = 16
_SUFFIX = ".gcb-spirv"
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger("gc_backend.compiler")


def cache_folder() -> Path:
    """Return GC_BACKEND_CACHE if it is set, else gc_backend's place in the user's cache folder."""
    if chosen := os.environ.get("GC_BACKEND_CACHE"):
        return Path(chosen)
    import platformdirs  # Slow to import, and not needed while shipped SPIR-V serves.

    return platformdirs.user_cache_path("gc_backend")


def load(key: str) -> bytes | None:
    """Return what was stored under `key`, or None if it is absent or damaged."""
    path = _entry_path(key)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, payload):
        _log.info("ignoring the damaged cache entry %s", path)
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return payload


def store(key: str, payload: bytes) -> None:
    """Keep `payload` under `key` if the cache can be written."""
    path = _entry_path(key)
    draft = path.with_stem(f"{key}-{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_checksum(key, payload) + payload)
        draft.replace(path)
        _evict(path.parent)
    except OSError as error:
        _log.info("cannot write the cache entry %s: %s", path, error)
        with contextlib.suppress(OSError):
            draft.unlink()


def _entry_path(key: str) -> Path:
    return cache_folder() / key[0] / f"{key}{_SUFFIX}"


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _evict(folder: Path) -> None:
    """Remove the least recently used entries beyond the folder's share of the bound."""
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):  # Another process got there first.
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += size
        if kept > MAX_BYTES // _FOLDERS:
            path.unlink(missing_ok=True)
