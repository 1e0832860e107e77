"""A folder on a disk or in a bucket, whose files appear whole or not at all."""

import glob
import os
import re
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from pyarrow import fs

from gensweep.errors import InputError, StoreError

NAMES_A_REQUEST = 1000  # in a bucket's listing


def absolute(location: str) -> str:
    """A path or URI that means the same from any directory."""
    return location if "://" in location else os.path.abspath(os.path.expanduser(location))


def _is_network_failure(location: str, error: Exception) -> bool:
    """Without `region=`, opening an address asks S3 where the bucket is. Only "there is none" is a final answer."""
    return (
        location.startswith("s3://") and isinstance(error, OSError) and not re.search("Bucket .* not found", str(error))
    )


def _draft(target: Path, token: str) -> Path:
    return target.with_name(f".{target.name}.{token}")  # Parquet readers skip dot files


class Folder:
    """Paths are relative to the folder. A missing file is FileNotFoundError; any other trouble is StoreError."""

    def __init__(self, location: str) -> None:
        self.location = absolute(location)
        try:
            is_uri = "://" in self.location
            self._fs, root = fs.FileSystem.from_uri(self.location) if is_uri else (fs.LocalFileSystem(), self.location)
        except (OSError, ValueError) as error:
            if _is_network_failure(self.location, error):
                raise StoreError(
                    f"Cannot reach {self.location} ({error}); check the address and the network, "
                    "then run the command again."
                ) from error
            raise InputError(f"Cannot open {location} ({error}); give a path or an s3:// address.") from error
        self._root = root.rstrip("/")
        self.is_local = isinstance(self._fs, fs.LocalFileSystem)
        self._sizes: dict[str, int] = {}  # of the folders that `without_missing` has listed

    def location_of(self, path: str) -> str:
        if self.is_local:
            return f"{self._root}/{path}"
        parts = urlsplit(self.location)
        return parts._replace(path=f"{parts.path.rstrip('/')}/{path}").geturl()

    def create(self) -> None:
        if self.is_local:
            with self._explained("create", ""):
                os.makedirs(self._root, exist_ok=True)

    def require_bucket(self) -> None:
        """A missing bucket reads as an empty one, and a write to it fails like one that is worth waiting for."""
        if isinstance(self._fs, fs.S3FileSystem):
            bucket = self._root.partition("/")[0]
            with suppress(OSError):  # a login may be allowed one folder, and not to ask about the bucket
                if self._fs.get_file_info(bucket).type == fs.FileType.NotFound:
                    raise InputError(f"There is no bucket {bucket}; create it, or correct {self.location}.")

    def entries(self, path: str = "", recursive: bool = False) -> dict[str, fs.FileInfo]:
        """What lies under `path`, by its path from there."""
        base = f"{self._root}/{path}".rstrip("/")
        with self._explained("list", path):
            found = self._fs.get_file_info(fs.FileSelector(base, allow_not_found=True, recursive=recursive))
        return {info.path[len(base) + 1 :]: info for info in found}

    def names(self, path: str) -> list[str]:
        """The keys of `entries`, without asking a disk about each file."""
        if self.is_local:
            # `entries` knows which failures mean an empty folder. Like it, this leaves out broken links.
            with suppress(OSError), os.scandir(f"{self._root}/{path}") as found:
                return [entry.name for entry in found if not entry.is_symlink() or os.path.exists(entry)]
        return list(self.entries(path))

    def without_missing(self, path: str, names: Collection[str]) -> set[str]:
        """Those of `names` that may be in a folder. It is listed only where that is cheaper than trying each."""
        if len(names) > max(1, self._sizes.get(path, 0) // NAMES_A_REQUEST):
            listed = self.names(path)
            self._sizes[path] = len(listed)
            return set(names).intersection(listed)
        if self.is_local and names:
            with suppress(OSError):  # opening a folder, as a listing does, makes NFS forget which names were missing
                os.close(os.open(f"{self._root}/{path}", os.O_RDONLY))
                return {name for name in names if os.path.lexists(f"{self._root}/{path}/{name}")}
        return set(names)

    def exists(self, path: str) -> bool:
        with self._explained("read", path):
            return self._fs.get_file_info(f"{self._root}/{path}").type != fs.FileType.NotFound

    def read(self, path: str) -> bytes:
        try:  # not `_explained`, which would add a third to the time of a small file
            if self.is_local:
                return self._read_from_disk(f"{self._root}/{path}")
            with self._fs.open_input_stream(f"{self._root}/{path}", None) as stream:
                return stream.read()
        except FileNotFoundError:
            raise
        except OSError as error:
            raise self._trouble("read", path, error) from error

    def write(self, path: str, content: bytes) -> None:
        with self._explained("write", path):
            if self.is_local:
                self._write_and_rename(Path(self._root, path), content)
            else:  # an object appears only when its upload completes
                with self._fs.open_output_stream(f"{self._root}/{path}", None) as stream:
                    stream.write(content)

    def empty(self, path: str) -> None:
        """Make a file empty in place, so that a machine which has cached its directory entry sees that too."""
        if self.is_local:
            with suppress(OSError):  # it is missing, or another user's: replacing it may still work
                return os.truncate(f"{self._root}/{path}", 0)
        self.write(path, b"")

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), self._explained("delete", path):
            self._fs.delete_file(f"{self._root}/{path}")

    def delete_drafts(self, pattern: str) -> None:
        """Delete what killed writers have left of the files that match a glob. Only a disk has drafts."""
        if self.is_local:
            with self._explained("list", ""):
                drafts = glob.glob(str(_draft(Path(pattern), "[0-9a-f]" * 8)), root_dir=self._root, recursive=True)
            for draft in drafts:
                self.delete(draft)

    def _read_from_disk(self, path: str) -> bytes:
        """For a small file, a file object would cost as much as the reading."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(partial(os.read, descriptor, 2**16), b""))
        finally:
            os.close(descriptor)

    def _write_and_rename(self, target: Path, content: bytes) -> None:
        if not os.path.isdir(self._root):  # making it again would start a second store under an empty mount point
            raise OSError("the folder is gone")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = _draft(target, secrets.token_hex(4))
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _explained(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and verb in ("read", "delete"):
                raise
            raise self._trouble(verb, path, error) from error

    def _trouble(self, verb: str, path: str, error: OSError) -> StoreError:
        return StoreError(
            f"Cannot {verb} {self.location_of(path)} ({error.strerror or error}); "
            "check that it is reachable, writable and not full, then run the command again."
        )
