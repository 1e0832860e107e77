"""The repository's batch files, submitted as a user would."""

import re
import subprocess

from tests.orchestrator.lab import ROOT, until
from tests.slurm.cluster import shell

ENDED = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED")
WHOLE_NODES = "--exclusive --mem=0"


class Submission:
    def __init__(self, lab, file, *words, partition="main", resources=WHOLE_NODES, **changes):
        """`changes` are those of the other lines marked CHANGE."""
        text = (ROOT / file).read_text().replace(WHOLE_NODES, resources)
        for flag, value in (changes | {"partition": partition}).items():
            text, count = re.subn(rf"(?<=#SBATCH --{flag}=)\S+(?= +# CHANGE)", str(value), text)
            assert count == 1
        (lab.folder / file).write_text(text)
        words = ["sbatch", "--parsable", file, *map(str, words)]
        self.id = subprocess.check_output(words, cwd=lab.folder, env=lab.environment, text=True).strip()
        self.folder = lab.folder

    @property
    def output(self):
        return "".join(file.read_text() for file in sorted(self.folder.glob(f"slurm-{self.id}[._]*out")))

    def each(self, field):
        """Of the job, or of each task of the array in turn."""
        rows = shell(f"squeue --noheader --array --states=all --jobs={self.id} --Format=ArrayTaskID,{field}")
        return [row.split()[1] for row in sorted(rows.splitlines())]

    def says(self, text, count=1):
        until(lambda: self.output.count(text) >= count or self._has_ended(), 600)
        assert self.output.count(text) >= count, self.output

    def holds(self, lab, count, since=0):
        """Wait until `count` runs stand at the lab's hold, and return their entries in its log."""
        epoch = int((lab.cues / "hold").read_text())

        def held():
            assert not self._has_ended(), self.output
            entries = [entry for entry in lab.epochs_begun()[since:] if entry["epoch"] >= epoch]
            return entries if len(entries) >= count else None

        return until(held, 600)

    def ends(self, state="COMPLETED"):
        until(self._has_ended, 3600)
        assert set(self.each("State")) == {state}, self.output
        return self.output

    def _has_ended(self):
        return set(self.each("State")) <= set(ENDED)
