"""What a user does with a cluster, in order, and what must then be true."""

import csv
import json
import shlex
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scripts.pretend_cluster import disks
from scripts.pretend_cluster.machines import HOME, SHARED, Command, Machine, expect, until

LAUNCH = "python orchestrator/launch.py"
# Stopping and attaching are shown on runs that cannot end first.
SMALL = "base: {dataset: digits, model: mlp, width: 2, depth: 1, milestone: 0, noise_draws: 4, max_epochs: %d}\n"
ENDLESS = f"name: endless\n{SMALL % 100_000}grid: {{lr: [0.001]}}\n"
BRIEF = f"name: brief\n{SMALL % 2}grid: {{lr: [0.001]}}\n"
LONGEST_SECONDS = 3600


class Story:
    def __init__(self, folder: Path, arguments: list[str]) -> None:
        self.shared = folder / "shared"
        self.shared.mkdir()
        self.laptop = Machine("laptop", folder)
        self.head, self.worker = Machine("head", folder, self.shared), Machine("worker", folder, self.shared)
        self.checkout = self.laptop.home / "gensweep"
        self.demo = " ".join([LAUNCH, "demo", *map(shlex.quote, arguments)])

    def steps(self) -> list[Callable[[], None]]:
        return [
            self.build,
            self.unedited,
            self.ray_up,
            self.close_the_laptop,
            self.press_ctrl_c,
            self.same_software,
            self.closed_to_strangers,
            self.from_the_head,
            self.change_the_code,
            self.lose_the_worker,
            self.fetch,
            self.lose_the_head,
            self.ray_down,
            self.offline,
        ]

    def build(self) -> None:
        """Three machines boot, and gensweep is installed on the laptop."""
        disks.prepare(self.laptop, [self.head, self.worker])
        for machine in (self.laptop, self.head, self.worker):
            machine.boot()
            expect(not machine.run("ip route show default"), f"The {machine.name} has a route out.")
        self.laptop.run(f"test ! -e {SHARED} && scripts/install.sh")
        for machine, version in ((self.head, disks.HEADS_VERSION), (self.worker, disks.WORKERS_VERSION)):
            machine.run(f".venv/bin/python -m pip install {disks.MARKER}=={version}")
        (self.checkout / "endless.yaml").write_text(ENDLESS)

    def unedited(self) -> None:
        """With cluster.yaml unedited, the laptop plans alone."""
        self.laptop.run(f"{self.demo} --dry-run", saying=f"Store: {HOME}/gensweep/runs/demo")

    def ray_up(self) -> None:
        """`ray up` starts the head, with only the user's fields changed."""
        disks.fill_in_cluster_file(self.laptop)
        self.laptop.run("ray up --yes cluster.yaml")

    def close_the_laptop(self) -> None:
        """A sweep outlives the laptop's command; the same command attaches; status and stop work from the laptop."""
        first = self._start_endless()
        first.signal(signal.SIGKILL)
        until(lambda: "gensweep receive" not in self.head.run("ps -eo args"), "the head to see the laptop go")
        [before] = self._running("endless")
        until(lambda: any(now["epoch"] > before["epoch"] for now in self._running("endless")), "another epoch")
        second = self.laptop.start(first.line)
        second.runs_until(lambda: "Attached" in second.output, "it to attach")
        expect([now["launch"] for now in self._running("endless")] == [before["launch"]], "The sweep began again.")
        expect(self._states("endless") == ["running"], "`status` does not show the run under way.")
        self.laptop.run(f"gensweep stop {SHARED}/endless", saying="Stopped.")
        second.ends(130)
        self._expect_no_trials()

    def press_ctrl_c(self) -> None:
        """Ctrl-C on the laptop stops the sweep, and prints the command that resumes it."""
        launch = self._start_endless()
        expect(self._has_trials(), "No trial's process is to be seen.")
        self.head.run("ls $XDG_CACHE_HOME/gensweep/launches/*/driver.log")  # the driver has the settings in .bashrc
        launch.signal(signal.SIGINT)
        expect(launch.ends(130).splitlines()[-1].strip() == launch.line, f"Its last line is wrong: see {launch.log}.")
        self._expect_no_trials()

    def same_software(self) -> None:
        """The worker has the head's versions, and each runs the copy of gensweep that `ray up` sent."""
        versions = self.worker.run("python -m pip freeze --exclude-editable")
        expect(f"{disks.MARKER}=={disks.HEADS_VERSION}" in versions.replace("-", "_"), "The worker kept its version.")
        expect(versions == self.head.run("python -m pip freeze --exclude-editable"), "The versions differ.")
        for machine in (self.head, self.worker):
            machine.run("cd / && python -c 'import gensweep; print(gensweep)'", saying=f"{HOME}/gensweep/gensweep")

    def closed_to_strangers(self) -> None:
        """Ray turns away a client without the token, and the dashboard listens on loopback only."""
        ask = f"ray status --address {self.head.address}:6379"
        self.laptop.run(ask, saying="Autoscaler status")
        for settings in ("RAY_AUTH_MODE=disabled", "RAY_AUTH_TOKEN=wrong"):
            self.laptop.run(f"mkdir -p /tmp/stranger && HOME=/tmp/stranger {settings} {ask}", 1, "AuthenticationError")
        listeners = [line.split()[3] for line in self.head.run("ss -Hltn sport = :8265").splitlines()]
        expect(listeners == ["127.0.0.1:8265"], f"The dashboard listens on {listeners}.")

    def from_the_head(self) -> None:
        """A plain launch on the head uses the cluster and its store too."""
        (self.head.home / "brief.yaml").write_text(BRIEF)
        self.head.run(f"{LAUNCH} ~/brief.yaml", saying="on 2 nodes")
        expect(self._states("brief") == ["max_epochs"], "The run is not in the cluster's store.")

    def change_the_code(self) -> None:
        """Code changed on the laptop is refused until `ray up` has sent it."""
        with (self.checkout / "worker/seeds.py").open("a") as file:
            file.write("# changed\n")
        self.laptop.run(self.demo, 2, "in worker/seeds.py; run `ray up` again")
        self.laptop.run("ray up --yes cluster.yaml")

    def lose_the_worker(self) -> None:
        """The demo runs on both machines, and ends although the worker dies midway."""
        self.laptop.run(f"{self.demo} --dry-run", saying=f"Store: {SHARED}/demo")
        self.plan = json.loads(self.laptop.run(f"{self.demo} --dry-run --json 2>/dev/null"))
        launch = self.laptop.start(self.demo)
        lost: list[str] = []
        midway = min(4, len(self.plan) / 3)  # only the first dozen runs train for long enough to be caught at it

        def kill_if_midway() -> bool:
            done = [status["host"] for status in self._statuses("demo") if status["state"] == "done"]
            if set(done) == {"head", "worker"} and len(done) >= midway and self._on_the_worker():
                with self.worker.frozen():  # so that its runs cannot end between the look and the blow
                    lost.extend(self._on_the_worker())
                    if lost:
                        self.worker.power_off()
            return bool(lost)

        launch.runs_until(kill_if_midway, "the worker to be midway, which takes about 8 runs", LONGEST_SECONDS)
        print(launch.ends(saying=f"Node worker ({self.worker.address}) was lost", seconds=LONGEST_SECONDS))
        hosts = {row["run_id"]: row["host"] for row in self._status("demo")}
        expect({hosts[run_id] for run_id in lost} == {"head"}, "The worker's runs did not end on the head.")
        expect(set(hosts.values()) >= {"head", "worker"}, "One machine has no results.")

    def fetch(self) -> None:
        """The laptop fetches the results, without weights; the worker, switched on again, rejoins by itself."""
        self.worker.boot()
        self.laptop.run(f"gensweep fetch {SHARED}/demo copy", saying=f"Copied {len(self.plan)} finished runs")
        expect(not list((self.checkout / "copy").rglob("*.pt")), "Weights were fetched.")
        until(lambda: "raylet" in self.worker.run("ps -eo comm"), "the worker's Ray to start")
        self.laptop.run(f"{LAUNCH} endless.yaml --set max_epochs=1 --store {SHARED}/again", saying="on 2 nodes")

    def lose_the_head(self) -> None:
        """With the head dead, or back without Ray, launch says so; after `ray up` it resumes the sweep."""
        launch = self._start_endless()
        self.head.power_off()
        launch.ends(2, "is down or out of reach")
        self._expect_down("is down or out of reach")
        self.head.boot()
        self._expect_down("is down")
        self.laptop.run("ray up --yes cluster.yaml")
        # Unlike a real head, this one is back in another PID namespace, where the old launch's hold has to lapse.
        until(lambda: "No launch" in self.laptop.run(f"gensweep status {SHARED}/endless"), "the hold to lapse")
        launch = self._start_endless()
        launch.runs_until(lambda: "resumed after epoch" in launch.output, "the run to resume")
        launch.signal(signal.SIGINT)
        launch.ends(130)

    def ray_down(self) -> None:
        """After `ray down`, launch says that the cluster is down, and trains nothing on the laptop."""
        self.laptop.run("ray down --yes cluster.yaml")
        expect("gcs_server" not in self.head.run("ps -eo comm"), "Ray is still running on the head.")
        self._expect_down("is down")
        self.head.run(f"{LAUNCH} demo", 2, "is down")
        self.laptop.run(f"gensweep fetch {SHARED}/brief brief --cluster cluster.yaml", saying="Copied 1 finished run")

    def offline(self) -> None:
        """With the cluster gone, the laptop gets the complete tables from its copy."""
        self.head.power_off()
        self.worker.power_off()
        self.laptop.run("gensweep report copy --out tables")
        runs, statistics = (_table(self.checkout / "tables" / name) for name in ("runs.csv", "statistics.csv"))
        ended = sorted(run["run_id"] for run in runs if run["state"] in ("converged", "max_epochs") and run["gap"])
        expect(ended == sorted(run["run_id"] for run in self.plan), "Runs are missing or doubled in runs.csv.")
        expect({row["group"] for row in statistics} >= {run["group"] for run in self.plan}, "A group has no table.")
        expect(statistics == _table(self.shared / "demo/report/statistics.csv"), "The head's tables differ.")

    def _start_endless(self) -> Command:
        earlier = {status["launch"] for status in self._statuses("endless")}
        launch = self.laptop.start(f"{LAUNCH} endless.yaml")
        launch.runs_until(lambda: any(s["launch"] not in earlier for s in self._running("endless")), "a run to start")
        return launch

    def _expect_no_trials(self) -> None:
        expect(self._states("endless") == ["pending"], "The run was not left pending.")
        until(lambda: not self._has_trials(), "the trials' processes to end")

    def _has_trials(self) -> bool:
        return any("ray::ImplicitFunc" in machine.run("ps -eo args") for machine in (self.head, self.worker))

    def _expect_down(self, words: str) -> None:
        self.laptop.run(f"{LAUNCH} demo --set max_epochs=1", 2, words)  # new runs: a finished sweep needs no Ray
        self.laptop.run(f"test ! -e runs && test ! -e {SHARED} && ! ls -d /tmp/ray/session_*")

    def _status(self, sweep: str) -> list[dict[str, Any]]:
        return json.loads(self.laptop.run(f"gensweep status {SHARED}/{sweep} --json"))

    def _states(self, sweep: str) -> list[str]:
        return [row["state"] for row in self._status(sweep)]

    def _statuses(self, sweep: str) -> list[dict[str, Any]]:
        """Of every attempt, read behind the machines' backs, which is quick enough to poll."""
        files = sorted(self.shared.glob(f"{sweep}/attempts/*/[0-9]*.status.json"))
        # An attempt reports no epoch until its data is loaded.
        return [{"run_id": file.parent.name, "epoch": 0} | json.loads(file.read_bytes()) for file in files]

    def _running(self, sweep: str) -> list[dict[str, Any]]:
        latest = {status["run_id"]: status for status in self._statuses(sweep)}
        return [status for status in latest.values() if status["state"] == "running"]

    def _on_the_worker(self) -> list[str]:
        """The runs that it has under way, and has not begun to commit."""
        ids = [status["run_id"] for status in self._running("demo") if status["host"] == "worker"]
        return [run_id for run_id in ids if not list(self.shared.glob(f"demo/attempts/{run_id}/*result.json*"))]


def _table(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))
