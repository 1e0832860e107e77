"""Machines made of namespaces, joined by a bridge, and the commands typed on them."""

import itertools
import os
import signal
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ADDRESSES = {"laptop": "192.0.2.1", "head": "192.0.2.2", "worker": "192.0.2.3"}  # reserved for examples
HOME, SHARED, PACKAGES = "/run/home", "/run/shared", "/run/packages"  # as boot.sh mounts them
_NAMESPACES = ["--net", "--pid", "--mount", "--uts"]
_serial = itertools.count()


class Failure(Exception):
    pass


def expect(is_so: object, complaint: str) -> None:
    if not is_so:
        raise Failure(complaint)


def until(condition: Callable[[], object], what: str, seconds: float = 600) -> None:
    """The limit is there to end a hang, not to time anything."""
    deadline = time.monotonic() + seconds
    while not condition():
        expect(time.monotonic() < deadline, f"Gave up waiting for {what}.")
        time.sleep(0.2)


def make_bridge() -> None:
    _ip("link add switch type bridge", "link set switch up")


class Command:
    def __init__(self, words: list[str], line: str, log: Path) -> None:
        self.line, self.log = line, log
        with log.open("wb") as file:
            self._process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def runs_until(self, condition: Callable[[], object], what: str, seconds: float = 600) -> None:
        def has_happened() -> object:
            self._expect(self._process.poll() is None, f"ended while waiting for {what}")
            return condition()

        until(has_happened, f"{what} (see {self.log})", seconds)

    def ends(self, status: int = 0, saying: str = "", seconds: float = 600) -> str:
        until(lambda: self._process.poll() is not None, f"the end of `{self.line}` (see {self.log})", seconds)
        self._expect(self._process.returncode == status, f"ended with {self._process.returncode}, not {status}")
        self._expect(saying in self.output, f"did not say {saying!r}")
        return self.output

    def signal(self, number: int) -> None:
        """As a terminal does: to the command's process group, though not to the nsenter that stands in for it."""
        group = psutil.Process(self._process.pid).children(recursive=True)
        _send(number, [process for process in group if _group_of(process) == self._process.pid])

    def _expect(self, is_so: bool, complaint: str) -> None:
        if not is_so:
            raise Failure(f"`{self.line}` {complaint}:\n{self.output[-4000:]}")


class Machine:
    def __init__(self, name: str, folder: Path, shared: Path | None = None) -> None:
        """One that has the shared folder is a server, and runs sshd."""
        self.name, self.address, self.shared = name, ADDRESSES[name], shared
        self.disk, self.home, self._logs = folder / name, folder / name / "home", folder / "logs"
        self._logs.mkdir(exist_ok=True)

    def boot(self) -> None:
        script = [Path(__file__).with_name("boot.sh"), self.name, self.disk, sysconfig.get_path("purelib")]
        self._unshare = subprocess.Popen(
            ["unshare", *_NAMESPACES, "--mount-proc", "--kill-child", "bash", *map(str, [*script, self.shared or ""])],
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        expect(self._unshare.stdout and self._unshare.stdout.readline() == b"up\n", f"The {self.name} did not boot.")
        self._init = psutil.Process(self._unshare.pid).children()[0]
        self._cable = f"cable{next(_serial)}"
        _ip(f"link add {self._cable} type veth peer name eth0 netns {self._init.pid}")
        _ip(f"link set {self._cable} master switch up")
        self.run(f"ip address add {self.address}/24 dev eth0 && ip link set eth0 up")

    def power_off(self) -> None:
        _ip(f"link delete {self._cable}")  # first, so that no connection is closed politely
        _send(signal.SIGKILL, self._init.children(recursive=True)[::-1])  # with `sleep` gone, init ends the rest
        self._unshare.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        processes = self._init.children(recursive=True)
        _send(signal.SIGSTOP, processes)
        yield
        _send(signal.SIGCONT, processes)

    def start(self, line: str) -> Command:
        """Type a line at a terminal, in ~/gensweep."""
        enter = ["nsenter", f"--target={self._init.pid}", *_NAMESPACES, "env", "-i", f"HOME={HOME}", "USER=root"]
        shell = ["LANG=C.UTF-8", "bash", "-c", f"PS1=$; source ~/.profile; cd ~/gensweep; {line}"]
        return Command([*enter, *shell], line, self._logs / f"{next(_serial):03}-{self.name}.txt")

    def run(self, line: str, status: int = 0, saying: str = "") -> str:
        return self.start(line).ends(status, saying)


def _ip(*lines: str) -> None:
    for line in lines:
        subprocess.run(["ip", *line.split()], check=True)


def _group_of(process: psutil.Process) -> int | None:
    with suppress(ProcessLookupError):
        return os.getpgid(process.pid)
    return None


def _send(number: int, processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
