"""One run from start to finish: train and commit, then take its snapshots' scores and its measures."""

from contextlib import suppress
from functools import partial

from gensweep.worker import plugins
from gensweep.worker.config import Options, Run
from gensweep.worker.data.loading import Data, load_data
from gensweep.worker.debugger import quit_as_interrupt
from gensweep.worker.device import prepare_device
from gensweep.worker.execution.measuring import Measuring
from gensweep.worker.execution.training import train
from gensweep.worker.imported import ImportedRun
from gensweep.worker.store import Store, layout
from gensweep.worker.store.attempt import Attempt, Superseded
from gensweep.worker.store.heartbeat import Heartbeat, Stopped, retry
from gensweep.worker.store.lease import stop_requested
from gensweep.worker.store.manifest import check_fingerprints
from gensweep.worker.store.store import Result, remedy_for
from gensweep.worker.store.tensors import parse_tensors
from gensweep.worker.training.trainer import Weights


def execute(run: Run, options: Options) -> None:
    """Do what is still missing of `run`. An error is recorded in the store, then raised."""
    store = retry(partial(Store, options.store), options.patience)
    plugins.admit(options.plugins)
    if retry(partial(stop_requested, store, options.launch), options.patience):
        return
    attempt = retry(partial(Attempt, store, run.run_id, options.launch), options.patience)
    heartbeat = Heartbeat(attempt, options.checkpoint_every, options.patience)
    with suppress(Stopped, Superseded), heartbeat, quit_as_interrupt():
        data = retry(partial(_data, run, options, heartbeat), options.patience)
        result = retry(attempt.earlier_result, options.patience)
        weights = retry(partial(_saved_weights, attempt, result), options.patience) if result else {}
        may_train = options.may_train and not isinstance(run, ImportedRun)
        if result and not (may_train and _lacks_weights(result, weights)):
            retry(partial(attempt.commit, result), options.patience)  # which mends what a kill or damage has left
        elif may_train:
            result, weights = train(run, heartbeat, data, earlier=result)
        else:
            raise FileNotFoundError(f"its result is damaged; {remedy_for(isinstance(run, ImportedRun))}")
        Measuring(run, result, weights, data, heartbeat).complete()


def _data(run: Run, options: Options, heartbeat: Heartbeat) -> Data:
    heartbeat.report()  # a stop ends the wait for the images
    heartbeat.attempt.check_ownership()  # a store that is away must not pass for one without images
    data = load_data(run.config, options, prepare_device(), as_is=isinstance(run, ImportedRun))
    found = {run.config.dataset_spec.key: data.fingerprint}
    check_fingerprints(heartbeat.attempt.store, options.fingerprints.items(), found)
    return data


def _saved_weights(attempt: Attempt, result: Result) -> dict[str, Weights]:
    """By moment, those that are there and whole."""
    folder = layout.weights_folder(attempt.run_id, result["runs"][0]["attempt"])
    read = {m: attempt.store.salvage(layout.weights_file(folder, m), parse_tensors) for m in layout.MOMENTS}
    attempt.check_ownership()  # a store that is away has not lost them
    return {moment: weights for moment, weights in read.items() if weights}


def _lacks_weights(result: Result, weights: dict[str, Weights]) -> bool:
    return len(weights) < len(layout.MOMENTS) and result["runs"][0]["state"] != "diverged"
