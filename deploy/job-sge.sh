#!/bin/bash
# A Grid Engine job to copy and adapt: qsub job-sge.sh DATA -k 2048 -o ubm.h5
# Queue it again with the same arguments after any interruption, and training goes on from its checkpoint.
#
# Your cluster's parallel environment (qconf -spl), and the fewest and most slots to take:
#$ -pe mpi 32-128
# h_vmem counts address space, for each slot. mixtide takes about half of it unless you pass --memory.
#$ -l h_rt=24:00:00,h_vmem=8G
#$ -N mixtide -S /bin/bash -cwd -V -j y -notify -r n

# One rank on each host, whose threads match the slots granted there. The time limit leaves room to save.
# With exec, the warning that -notify sends reaches mpirun instead of killing this shell.
exec mpirun --map-by ppr:1:node --bind-to none mixtide gmm --time-limit 23h50m "$@"
