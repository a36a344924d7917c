#!/usr/bin/env bash
# Runs one shard of attn-run's batch, score, embed or classify for each task of a Slurm job array.
# A task that is requeued or submitted again resumes its file, which is JSON Lines unless
# SHARD_FORMAT is csv, tsv or npy.
#SBATCH --job-name=attn-run
#SBATCH --cpus-per-task=4
#SBATCH --requeue
set -euo pipefail

count=${SLURM_ARRAY_TASK_COUNT:-0}
if (($# < 2 || count == 0 || ${SLURM_ARRAY_TASK_MAX:-0} != count - 1)); then
  echo "usage: sbatch --array=0-15 slurm_batch.sh FOLDER attn-run batch -m MODEL --input FILE [OPTIONS]
The array counts from 0 without gaps. To finish a job, submit all of it again." >&2
  exit 2
fi
folder=$1
shift

# Padded, so that the files sort in the order of their shards.
printf -v part '%s/%0*d-of-%d.%s' "$folder" "${#count}" "$SLURM_ARRAY_TASK_ID" "$count" "${SHARD_FORMAT:-jsonl}"
exec "$@" --shard "$SLURM_ARRAY_TASK_ID/$count" --output "$part"
