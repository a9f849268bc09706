"""Resident memory, as the system counts it. Linux keeps each process's peak; elsewhere psutil is asked repeatedly."""

import ctypes
import gc
import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_SAMPLE_SECONDS = 0.001
_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _amounts(path: str) -> dict[str, int]:
    """The bytes in a table of /proc whose rows are like `VmRSS: 1024 kB`."""
    rows = (line.split() for line in Path(path).read_text(errors="replace").splitlines())
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows if row[2:] == ["kB"]}


class Counted:
    """The kernel's own counts. Pages of code, which a library maps in as it is used, are left out of peaks."""

    @staticmethod
    def available() -> int:
        """What a new process may take without making the machine swap or its container end."""
        limits = [_amounts("/proc/meminfo")["MemAvailable"]]
        for path in _GROUP_LIMITS:
            with suppress(OSError, ValueError):
                limits.append(int(Path(path).read_text()))
        return min(limits)

    @staticmethod
    def resident(process: int) -> int:
        """All that a process has resident, or 0 once it has ended."""
        try:
            return _amounts(f"/proc/{process}/status").get("VmRSS", 0)
        except OSError:
            return 0

    def held(self) -> int:
        """What this process holds, once it has given back what it can."""
        gc.collect()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
        return _amounts("/proc/self/status")["RssAnon"]

    def mapped(self, files: Iterable[str]) -> int:
        """The resident pages of these files, which is how a runtime may hold weights."""
        paths = {os.path.realpath(file) for file in files}
        total = 0
        counts = False
        for line in Path("/proc/self/smaps").read_text(errors="surrogateescape").splitlines():
            fields = line.split(maxsplit=5)
            if not fields[0].endswith(":"):
                counts = fields[-1] in paths
            elif counts and fields[0] in ("Rss:", "Anonymous:"):
                # Pages that were written to are private copies, which `held` has counted.
                total += int(fields[1]) * (1024 if fields[0] == "Rss:" else -1024)
        return total

    def start(self) -> None:
        Path("/proc/self/clear_refs").write_text("5")
        self._start = _amounts("/proc/self/status")

    def peak(self) -> int:
        """The most that was added since `start`."""
        now = _amounts("/proc/self/status")
        return max(0, now["VmHWM"] - self._start["VmRSS"] - (now["RssFile"] - self._start["RssFile"]))


class Sampled:
    """The same from samples, which can miss a short peak and which include pages of code and of mapped files."""

    @staticmethod
    def available() -> int:
        import psutil

        return int(psutil.virtual_memory().available)

    @staticmethod
    def resident(process: int) -> int:
        import psutil

        try:
            return int(psutil.Process(process).memory_info().rss)
        except psutil.Error:
            return 0

    def held(self) -> int:
        gc.collect()
        return self.resident(os.getpid())

    def mapped(self, files: Iterable[str]) -> int:
        return 0

    def start(self) -> None:
        self._start = self._most = self.resident(os.getpid())
        self._stop = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)
        self._sampler.start()

    def _sample(self) -> None:
        while not self._stop.wait(_SAMPLE_SECONDS):
            self._most = max(self._most, self.resident(os.getpid()))

    def peak(self) -> int:
        self._stop.set()
        self._sampler.join()
        return max(self._most, self.resident(os.getpid())) - self._start


Memory: type[Counted] | type[Sampled] = Counted if sys.platform == "linux" else Sampled
