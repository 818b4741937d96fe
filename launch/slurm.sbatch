#!/usr/bin/env bash
# One process for each GPU. From the checkout, after launch/setup.sh cuda12:
#     sbatch launch/slurm.sbatch --config=configs/jta_dg.py
# The workdir must be on storage that every node sees. Submitting the same job again resumes it.
#SBATCH --job-name=psjax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
set -euo pipefail
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 launch/train.sh --distributed "$@"
