"""Raw files: found in the data directory or the cache, or downloaded, and always verified."""

import hashlib
import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Self

import platformdirs
import pooch
import requests
from pydantic import TypeAdapter, ValidationError

from gnnxbench.core.errors import InputError

AUTOMATIC_MEGABYTES = 100
# Seconds to connect, and seconds of silence afterwards.
TIMEOUT = (3.0, 5.0)


class Missing(InputError):
    """A dataset's raw files cannot be had. The message says how to get them."""


@dataclass(frozen=True, kw_only=True)
class Remote:
    """One download: a raw file, or a zip archive that holds some."""

    dataset: str  # the name that `gnnxbench download` takes
    url: str
    folder: str  # where the raw files lie, under the data directory and under the cache
    # SHA-256 by path under `folder`. Archives are not pinned, since repacking changes their hashes.
    # A file without a hash is never downloaded unasked, and its reader must check it.
    hashes: Mapping[str, str | None]
    megabytes: float  # an upper bound


@dataclass
class Files:
    """Where one run gets raw files. The data directory is only ever read."""

    data_dir: Path | None
    cache: Path
    offline: bool
    _no_network: str | None = field(default=None, init=False, repr=False)

    @classmethod
    def from_environment(cls, data_dir: Path | str | None = None, offline: bool = False) -> Self:
        """Fill in what is not given from GNNXBENCH_DATA, GNNXBENCH_CACHE and GNNXBENCH_OFFLINE."""
        data_dir = data_dir or os.environ.get("GNNXBENCH_DATA")
        folder = Path(data_dir).expanduser() if data_dir else None
        if folder and not folder.is_dir():
            raise InputError(
                f"the data directory {folder} is not a folder; correct --data-dir or GNNXBENCH_DATA"
            )
        cache = os.environ.get("GNNXBENCH_CACHE") or platformdirs.user_cache_dir("gnnxbench")
        switch = os.environ.get("GNNXBENCH_OFFLINE") or "0"
        try:
            offline = offline or TypeAdapter(bool).validate_python(switch)
        except ValidationError:
            raise InputError(f"set GNNXBENCH_OFFLINE to 1 or 0, not {switch!r}") from None
        return cls(folder, Path(cache).expanduser(), offline)

    def read(self, remotes: Iterable[Remote], *, any_size: bool = False) -> dict[str, bytes]:
        """The content of each raw file, by name, in the order of `remotes` and their `hashes`.

        Readers get bytes and no paths, so that what they parse is what was hashed.
        """
        found: dict[str, bytes] = {}
        try:
            for remote in remotes:
                here = {n: c for n in remote.hashes if (c := self._local(remote, n)) is not None}
                whole = len(here) == len(remote.hashes)
                found |= here if whole else self._download(remote, any_size)
        except OSError as error:
            raise InputError(
                f"{error}. The data directory must be readable, and the cache "
                "(GNNXBENCH_CACHE) a writable folder"
            ) from None
        return found

    def discard(self, remotes: Iterable[Remote]) -> None:
        """Drop the cache's copies, so that they are downloaded again."""
        for remote in remotes:
            for name in remote.hashes:
                (self.cache / "raw" / remote.folder / name).unlink(missing_ok=True)

    def _local(self, remote: Remote, name: str) -> bytes | None:
        if self.data_dir and (given := self.data_dir / remote.folder / name).is_file():
            if not _matches(content := given.read_bytes(), remote, name):
                raise InputError(
                    f"{given} is damaged or another version: its SHA-256 should be "
                    f"{remote.hashes[name]}. Replace it from {remote.url}, or remove it"
                )
            return content
        cached = self.cache / "raw" / remote.folder / name
        if cached.is_file() and _matches(content := cached.read_bytes(), remote, name):
            return content
        return None

    def _download(self, remote: Remote, any_size: bool) -> dict[str, bytes]:
        if self.offline:
            raise _missing(remote, "downloads are off (--offline or GNNXBENCH_OFFLINE)")
        if remote.megabytes > AUTOMATIC_MEGABYTES and not any_size:
            raise _missing(remote, f"a run downloads nothing over {AUTOMATIC_MEGABYTES} MB")
        if None in remote.hashes.values() and not any_size:
            raise _missing(remote, f"a run does not download {remote.megabytes} MB without a hash")
        if self._no_network:
            raise _missing(remote, self._no_network)
        folder = self.cache / "raw" / remote.folder
        folder.mkdir(parents=True, exist_ok=True)
        # On the cache's own file system, so that each file appears whole or not at all.
        with TemporaryDirectory(dir=folder) as scratch:
            found = self._fetch(remote, Path(scratch, "download"))
            for name, content in found.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, "whole").write_bytes(content)
                Path(scratch, "whole").replace(folder / name)
        return found

    def _fetch(self, remote: Remote, path: Path) -> dict[str, bytes]:
        try:
            pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=1 << 16)(remote.url, path, None)
        except (requests.ConnectionError, requests.Timeout):
            self._no_network = f"there is no network ({remote.url} did not answer)"
            raise _missing(remote, self._no_network) from None
        except requests.RequestException as error:
            raise _missing(remote, f"the download failed ({error})") from None
        found = _unpack(path, remote)
        for name in remote.hashes:
            if name not in found:
                raise _missing(remote, f"the downloaded archive has no {name}")
            if not _matches(found[name], remote, name):
                raise _missing(remote, f"the downloaded {name} has the wrong SHA-256")
        return found


def _matches(content: bytes, remote: Remote, name: str) -> bool:
    return remote.hashes[name] in (None, hashlib.sha256(content).hexdigest())


def _unpack(path: Path, remote: Remote) -> dict[str, bytes]:
    if not remote.url.endswith(".zip") or PurePosixPath(remote.url).name in remote.hashes:
        return dict.fromkeys(remote.hashes, path.read_bytes())
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            wanted = {name: members.get(PurePosixPath(name).name) for name in remote.hashes}
            return {name: archive.read(member) for name, member in wanted.items() if member}
    except Exception as error:  # One wrong byte can raise any of half a dozen unrelated types.
        raise _missing(remote, f"the downloaded archive is damaged ({error})") from None


def _missing(remote: Remote, cause: str) -> Missing:
    return Missing(
        f"{remote.dataset} lacks raw files, and {cause}. Run `gnnxbench download "
        f"{remote.dataset}` with a network, or pass a --data-dir that has them in {remote.folder}"
    )
