"""A sweep's results on disk: one NetCDF 3 file, replaced whole, and so never half written."""

import glob
import gzip
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from salyap.inputs import InputError

if TYPE_CHECKING:
    import xarray

# A save that takes longer than this is put off until it is a small part of the work that it saves.
QUICK_SAVE_SECONDS = 0.1
WORK_PER_SAVE = 4


class Store:
    """The file at `path`, kept equal to `table`. Opening it copies its finished cells in."""

    def __init__(self, path: Any, table: "xarray.Dataset") -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"store must be the path of a file, not {path!r}")
        self.path, self.table = Path(path).expanduser().resolve(), table
        self._due, self._unsaved, self._lock = 0.0, False, threading.Lock()
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"store must be the path of a file, and {self.path} is not one")
        if self.path.exists() and self.path.stat().st_size:
            self._resume()
        else:
            self._create()
        for left_over in self.path.parent.glob(f".{glob.escape(self.path.name)}.*.partial"):
            left_over.unlink(missing_ok=True)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Change the table in this block. It is saved at once, or as soon as a save is due."""
        with self._lock:
            yield
            wait, was_saved = self._due - time.monotonic(), not self._unsaved
            self._unsaved = True
            if wait <= 0:
                self._save()
            elif was_saved:
                # The next change may be hours away, so the save cannot be left to it.
                threading.Timer(wait, self._save_late).start()

    def flush(self) -> None:
        with self._lock:
            self._save()

    def _save_late(self) -> None:
        # A failure here is met again, and raised, by the next save.
        with suppress(OSError):
            self.flush()

    def _save(self) -> None:
        if not self._unsaved:
            return
        started = time.monotonic()
        self._write()
        took = time.monotonic() - started
        self._unsaved = False
        self._due = 0.0 if took < QUICK_SAVE_SECONDS else started + (1 + WORK_PER_SAVE) * took

    def _create(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for name in map(str, self.table.variables):
            if not name.isascii() or not name.replace("_", "").replace(" ", "").isalnum():
                raise InputError(
                    f"a store's names of axes and metrics must be made of ASCII letters, digits, "
                    f"spaces and underscores; rename {name!r}"
                )
        self._write()

    def _resume(self) -> None:
        import xarray

        cure = "it is left untouched; choose another path, or delete it"
        try:
            saved = xarray.load_dataset(self.path, engine="scipy")
        except (TypeError, ValueError, IndexError, KeyError, EOFError, gzip.BadGzipFile):
            raise InputError(f"{self.path} is not the store of a sweep: {cure}") from None
        theirs, ours = saved.attrs, self.table.attrs
        if theirs.get("salyap_format") != ours["salyap_format"]:
            raise InputError(f"{self.path} is not a store that this salyap can resume: {cure}")
        for name in ("jax_version", "steps", "runs", "key", "precision"):
            if theirs[name] != ours[name]:
                raise InputError(
                    f"{self.path} was made with {name} = {theirs[name]}, not {ours[name]}: {cure}"
                )
        if theirs["fingerprint"] != ours["fingerprint"]:
            raise InputError(
                f"{self.path} was made by a different sweep (its grid, records, functions or "
                f"numbers differ): {cure}"
            )
        for variable in self.table.data_vars:
            self.table[variable].values[...] = saved[variable].values
        devices = theirs["device"].split("; ")
        if not saved["finished"].all() and ours["device"] not in devices:
            devices.append(ours["device"])
        ours["device"] = "; ".join(devices)

    def _write(self) -> None:
        content = bytes(self.table.to_netcdf(engine="scipy"))
        if self.path.suffix == ".gz":
            # xarray expects this of the name.
            content = gzip.compress(content, compresslevel=1)
        partial = self.path.with_name(f".{self.path.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if self.path.exists():
                shutil.copymode(self.path, partial)
            partial.replace(self.path)
        except OSError as error:
            error.add_note(f"{self.path} keeps the cells saved so far; the same call will resume.")
            raise
        finally:
            partial.unlink(missing_ok=True)
