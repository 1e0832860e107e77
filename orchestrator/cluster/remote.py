"""Run a gensweep command on a cluster's head, over SSH."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from rich.console import Console

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.records import OR_HERE, Cluster, find_cluster

SSH_FAILED, NOT_FOUND = 255, 127
SSH_OPTIONS = ["ConnectTimeout=10", "ServerAliveInterval=10", "StrictHostKeyChecking=accept-new", "LogLevel=ERROR"]


class Head:
    def __init__(self, cluster: Cluster) -> None:
        config = cluster.config
        self.name, provider = config.get("cluster_name"), config["provider"]
        if provider.get("type") == "local":
            self.host = provider.get("external_head_ip") or provider["head_ip"]
        else:
            config, self.host = _ask_the_cloud(config)
        self._auth = config.get("auth", {})

    def run(self, words: list[str], request: bytes = b"") -> int:
        """Show the command's output here, and return its exit status.

        It reads `request`, and then a line if Ctrl-C is pressed here. If its input just ends, this machine has gone.
        """
        with self._started(words, stdin=subprocess.PIPE) as ssh:

            def send(content: bytes) -> None:
                with suppress(BrokenPipeError):
                    assert ssh.stdin
                    while content:
                        content = content[os.write(ssh.stdin.fileno(), content) :]

            send(request)
            if request:
                for number in (signal.SIGINT, signal.SIGTERM):
                    signal.signal(number, lambda *_: send(b"\n"))
        return ssh.returncode

    @contextmanager
    def output_of(self, words: list[str]) -> Iterator[IO[bytes]]:
        with self._started(words, stdout=subprocess.PIPE) as ssh:
            assert ssh.stdout
            yield ssh.stdout
            ssh.stdout.read()
        if ssh.returncode:
            raise SystemExit(ssh.returncode)  # it has said why

    @contextmanager
    def _started(
        self, words: list[str], stdin: int = subprocess.DEVNULL, stdout: int | None = None
    ) -> Iterator[subprocess.Popen[bytes]]:
        if not shutil.which("ssh"):
            raise InputError(f"The head of the cluster {self.name} is reached with ssh; install OpenSSH's client.")
        # ssh keeps ignoring Ctrl-C if it starts so, which leaves the link up for the command's last words.
        ssh = subprocess.Popen(
            self._ssh(words),
            stdin=stdin,
            stdout=stdout,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
        )
        try:
            yield ssh
            ssh.wait()
        finally:
            ssh.kill()
        if ssh.returncode == SSH_FAILED or ssh.returncode < 0:
            raise InputError(
                f"The head of the cluster {self.name}, {self.host}, is down or out of reach; a sweep that is running "
                f"there goes on. Try again, or run `ray up`, {OR_HERE}."
            )
        if ssh.returncode == NOT_FOUND:
            raise InputError(f"gensweep is not installed on {self.host}; run `ray up` with gensweep's cluster file.")

    def _ssh(self, words: list[str]) -> list[str]:
        console = Console()
        # RAY_ADDRESS keeps the head from passing the command on again.
        terminal = [f"COLUMNS={console.width}", "PYTHONUNBUFFERED=1", "PYTHONUTF8=1", "RAY_ADDRESS=local"]
        terminal += ["FORCE_COLOR=1", "TERM=xterm-256color"] if console.is_terminal else []
        program = f"exec env {shlex.join(terminal)} ~/gensweep/.venv/bin/python -P -m gensweep {shlex.join(words)}"
        # The shell that `ray up` starts Ray in, so that the driver gets the same settings and credentials as the
        # trials: most .bashrc files act only if it is interactive. They get neither our input nor our output.
        script = f"source ~/.bashrc; {program} <&3 >&4 2>&5 3<&- 4>&- 5>&-"
        command = f"exec bash --login -i -c {shlex.quote(script)} 3<&0 4>&1 5>&2 </dev/null >/dev/null 2>&1"
        command = shlex.join(["exec", "sh", "-c", command])  # the user's own shell may be another kind
        options = list(SSH_OPTIONS)
        if proxy := self._auth.get("ssh_proxy_command"):
            options.append(f"ProxyCommand={proxy}")
        flags = [part for option in options for part in ("-o", option)]
        if key := self._auth.get("ssh_private_key"):
            flags += ["-o", "IdentitiesOnly=yes", "-i", os.path.expanduser(key)]
        if user := self._auth.get("ssh_user"):
            flags += ["-l", user]
        return ["ssh", "-T", "-C", *flags, "--", self.host, command]


def head_that_has(store: str, cluster_file: Path | None) -> Head | None:
    """A store that this machine cannot see is looked for on the cluster that was started from it."""
    if not cluster_file and ("://" in store or not os.path.isabs(store) or os.path.exists(store)):
        return None
    cluster = find_cluster(file=cluster_file)
    return Head(cluster) if cluster and not cluster.address else None


def _ask_the_cloud(config: dict) -> tuple[dict, str]:
    from ray.autoscaler import sdk

    try:
        host = sdk.get_head_node_ip(config)  # first: with no cluster, finding the key would create keys and roles
        return config if "ssh_private_key" in config.get("auth", {}) else sdk.bootstrap_config(config), host
    except Exception as error:  # each cloud's library has errors of its own
        raise InputError(
            f"The cluster {config.get('cluster_name')} has no head that is up ({error}); run `ray up`, {OR_HERE}."
        ) from error
