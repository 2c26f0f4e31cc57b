"""The files of one sandbox, and the lock that gives them a single owner."""

import contextlib
import fcntl
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from muster_sandbox.errors import SandboxError


class Directory:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.kubeconfig = self.root / "kubeconfig"
        self.bin = self.root / "bin"
        self.logs = self.root / "logs"
        self.state = self.root / "state"
        self._lock = self.root / "sandbox.lock"

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def pod_pid(self, uid: str) -> Path:
        """Exists while the process of one of Muster's pods runs."""
        return self.state / "pods" / f"{uid}.pid"

    def log_tail(self, name: str, lines: int = 15) -> str:
        text = self.log(name).read_text(errors="replace")
        return "\n".join([f"The end of {self.log(name)}:", *text.splitlines()[-lines:]])

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Take the directory for a new cluster, and discard the one that it held before."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            # We delete what we find, so it has to be ours.
            if not self._lock.exists() and any(self.root.iterdir()):
                raise SandboxError(f"{self.root} holds other files. Give --dir an empty directory.")
            lock = self._lock.open("a")
        except OSError as error:
            raise SandboxError(f"cannot use {self.root} as --dir: {error.strerror}") from error
        with lock:
            if not _try_lock(lock):
                raise SandboxError(
                    f"a sandbox is already running in {self.root}. Stop it, or pick another --dir."
                )
            self.kubeconfig.unlink(missing_ok=True)
            for folder in (self.bin, self.logs, self.state):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(mode=0o700)
            (self.root / ".gitignore").write_text("*\n")
            try:
                yield
            finally:
                # etcd's files alone take over 100 MB, and no later run reads them.
                shutil.rmtree(self.state, ignore_errors=True)

    def require_running(self) -> None:
        if self._lock.exists():
            with self._lock.open() as lock:
                if not _try_lock(lock):
                    return
        raise SandboxError(f"no sandbox is running in {self.root}. Check --dir.")


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
