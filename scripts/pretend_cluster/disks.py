"""What is on each machine before the user begins."""

import os
import shutil
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

from scripts.pretend_cluster.machines import ADDRESSES, HOME, PACKAGES, SHARED, Machine, expect

ROOT = Path(__file__).resolve().parents[2]
KEY = ".ssh/pretend"
VENV = f"{HOME}/gensweep/.venv"
# A package of two versions. The worker starts with the newer, so only the set-up can give it the head's.
MARKER, HEADS_VERSION, WORKERS_VERSION = "pretend_marker", "1.0", "2.0"

_SSHD_CONFIG = """\
HostKey /run/ssh/host_key
PermitRootLogin prohibit-password
PasswordAuthentication no
UsePAM no
"""
# Like many real ones, it talks, and its .bashrc is for interactive shells only.
_PROFILE = f"export PATH={os.environ['PATH']}\n[[ -t 1 || $- != *i* ]] || echo Welcome.\nsource ~/.bashrc\n"
_BASHRC = '[[ -z $PS1 ]] && return\nexport XDG_CACHE_HOME="$HOME/cache-named-in-bashrc"\n'
# pip reads this option of its configuration the wrong way round.
_PIP_CONFIG = f"[global]\nno-index = true\nno-build-isolation = false\nfind-links = {HOME}/wheels\n"
_RAY = f"#!{VENV}/bin/python\nimport sys\nfrom ray.scripts.scripts import main\nsys.exit(main())\n"


def prepare(laptop: Machine, servers: list[Machine]) -> None:
    for machine in (laptop, *servers):
        _system(machine)
        _environment(machine.home)
    _make_key(laptop.home / KEY)
    for server in servers:
        _make_key(server.disk / "ssh/host_key")
        (server.disk / "ssh/sshd_config").write_text(_SSHD_CONFIG)
        shutil.copy(laptop.home / f"{KEY}.pub", server.home / ".ssh/authorized_keys")
    checkout = laptop.home / "gensweep"
    for name in ("gensweep", "analysis", "orchestrator", "worker", "scripts"):
        shutil.copytree(ROOT / name, checkout / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("cluster.yaml", "cluster-aws.yaml", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout)
    with (laptop.home / ".bashrc").open("a") as file:
        file.write(f"export PATH={VENV}/bin:$PATH\n")


def fill_in_cluster_file(laptop: Machine) -> None:
    file = laptop.home / "gensweep/cluster.yaml"
    text = file.read_text()
    fields = {"HEAD_ADDRESS": ADDRESSES["head"], "WORKER_ADDRESS": ADDRESSES["worker"], "/SHARED/FOLDER": SHARED}
    for placeholder, value in (fields | {"LOGIN": "root", ".ssh/id_ed25519": KEY}).items():
        expect(text.count(placeholder) == 1, f"cluster.yaml no longer says {placeholder}; restore it from git.")
        text = text.replace(placeholder, value)
    file.write_text(text)


def _system(machine: Machine) -> None:
    for folder in ("home/.ssh", "home/.config/pip", "home/wheels", "ssh", "tmp"):
        (machine.disk / folder).mkdir(parents=True)
    # Root, because Python may lie where no one else can read it.
    users = f"root:*:0:0::{HOME}:/bin/bash\nsshd:*:74:74::/run/sshd:/bin/false\n"
    hosts = "".join(f"{address} {name}\n" for name, address in ({"localhost": "127.0.0.1"} | ADDRESSES).items())
    (machine.disk / "passwd").write_text(users)
    (machine.disk / "hosts").write_text(hosts)
    (machine.home / ".profile").write_text(_PROFILE)
    (machine.home / ".bashrc").write_text(_BASHRC)


def _environment(home: Path) -> None:
    """There is no index to install from, so it borrows this checkout's packages; gensweep itself is pip's to add."""
    folder = home / "gensweep/.venv"
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    (packages / "borrowed.pth").write_text(f"{PACKAGES}\n")  # the .pth files in there, which lead to ROOT, are not read
    (folder / "bin/ray").write_text(_RAY)
    (folder / "bin/ray").chmod(0o755)
    (home / ".config/pip/pip.conf").write_text(_PIP_CONFIG)
    for version in (HEADS_VERSION, WORKERS_VERSION):
        with zipfile.ZipFile(home / f"wheels/{MARKER}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{MARKER}-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {MARKER}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")


def _make_key(path: Path) -> None:
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
