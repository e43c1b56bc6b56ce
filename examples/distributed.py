"""Each rank brings its own rows, and all get the same model: mpirun -np 2 python distributed.py"""

import mixtide
import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
mine = np.random.default_rng(comm.rank).normal(loc=10 * comm.rank, size=(10_000, 4))
model = mixtide.KMeans(comm.size, comm=comm, random_state=0).fit(mine)
print(f"rank {comm.rank}: my rows are in cluster {model.labels_[0]}, and the inertia is {model.inertia_:.1f}")
