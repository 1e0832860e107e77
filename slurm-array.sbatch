#!/bin/bash
# A sweep as a Slurm job array: a shard of the runs for each task, on one GPU and with no Ray. Change the three lines
# marked CHANGE, then, with gensweep's environment activated:
#
#     sbatch slurm-array.sbatch [SWEEP] [flags of `gensweep train`]
#
# Shortly before its time limit a task saves, and requeues itself. docs/slurm.md has the rest.

#SBATCH --partition=PARTITION  # CHANGE
#SBATCH --array=0-7            # CHANGE: from 0, without gaps
#SBATCH --time=4:00:00         # CHANGE

#SBATCH --gres=gpu:1 --cpus-per-task=2 --mem=16G

#SBATCH --job-name=gensweep --requeue --open-mode=append --signal=B:USR1@60

exec gensweep train --slurm --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" "$@"
