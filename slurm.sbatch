#!/bin/bash
# A sweep as one Slurm job, on a Ray across its nodes. Change the three lines marked CHANGE, then, with gensweep's
# environment activated:
#
#     sbatch slurm.sbatch [SWEEP] [flags of `gensweep launch`]
#
# Shortly before the time limit the runs save, and the job requeues itself. docs/slurm.md has the rest.

#SBATCH --partition=PARTITION  # CHANGE
#SBATCH --nodes=2              # CHANGE
#SBATCH --time=4:00:00         # CHANGE

# Whole nodes, with all their GPUs. For a part of each, write instead: --gres=gpu:2 --cpus-per-task=8 --mem=32G
#SBATCH --exclusive --mem=0

#SBATCH --job-name=gensweep --ntasks-per-node=1 --requeue --open-mode=append --signal=B:USR1@60

exec gensweep launch --slurm "$@"
