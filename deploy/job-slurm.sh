#!/bin/bash
# A Slurm job to copy and adapt: sbatch job-slurm.sh DATA -k 2048 -o ubm.h5
# Queue it again with the same arguments after any interruption, and training goes on from its checkpoint.
#
# The fewest and most nodes to take, and the cores on each. Adding --ntasks-per-node would get the fewest.
#SBATCH --nodes=4-16 --cpus-per-task=8
# For each node. mixtide takes half of it unless you pass --memory.
#SBATCH --mem=8G
#SBATCH --time=24:00:00 --signal=B:USR1@120
#SBATCH --job-name=mixtide --requeue --open-mode=append

# One rank on each node, whose threads match the cores granted there.
# The time limit leaves room to save. With exec, the warning that --signal sends reaches mpirun.
exec mpirun --map-by ppr:1:node --bind-to none mixtide gmm --time-limit 23h50m "$@"
