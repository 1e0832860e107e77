"""What a user can choose about a report."""

from dataclasses import dataclass

from gensweep.analysis.errors import AnalysisError


@dataclass(frozen=True)
class ReportOptions:
    """The flags of `report`. None or empty leaves the choice to the source."""

    gap: str = "gap"
    hparams: tuple[str, ...] = ()
    measures: tuple[str, ...] = ()
    group: str | None = None
    as_published: bool = False
    converged_only: bool = False
    all_runs: bool = False
    older_versions: bool = False
    test_size: int | None = None
    against: str | None = None  # "thesis" is the only study to compare with
    epoch_columns: tuple[str, ...] = ()
    where: tuple[str, ...] = ()  # conditions, all of which a run must meet
    beyond: tuple[str, ...] = ()  # columns that partial_rho allows for, besides the hyper-parameters
    thesis_tables: bool = False  # show them even for a study without the thesis's groups

    def __post_init__(self) -> None:
        if self.test_size is not None and self.test_size < 1:
            raise AnalysisError(f"--test-size is {self.test_size}; give the number of test examples, such as 10000.")
        if self.against not in (None, "thesis"):
            raise AnalysisError(f"There is no study {self.against!r} to compare with; give --against thesis.")


DEFAULTS = ReportOptions()
