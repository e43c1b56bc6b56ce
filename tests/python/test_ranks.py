"""Fits over mpi4py's communicators."""

import pytest
from support import python

START = """
import numpy as np, pytest, sys
{imports}
from sklearn.base import clone
world = MPI.COMM_WORLD
sys.excepthook = lambda *failure: (sys.__excepthook__(*failure), world.Abort(1))
X = np.random.default_rng(0).normal(size=(20_000, 4)) + np.arange(20_000)[:, None] % 3 * 4
if world.rank == 0:
    np.save("rows.npy", X)
world.barrier()
"""
ORDERS = [
    "import mixtide\nimport h5py\nfrom mpi4py import MPI",
    "from mpi4py import MPI\nimport h5py\nimport mixtide",
]


def on_three_ranks(code, imports=ORDERS[0]):
    script = START.format(imports=imports) + code + "\nworld.barrier()\nif world.rank == 0: print('done')"
    assert python(script, ranks=3) == "done\n"


@pytest.mark.parametrize("imports", ORDERS, ids=["we come first", "we come last"])
def test_shared_paths_and_own_arrays_give_the_bits_of_one_process(imports):
    code = """
mine = np.split(X, [7001, 7001])[world.rank]  # The second has no rows.
weights = np.arange(20_000) % 5
for estimator, name in ((mixtide.KMeans, "cluster_centers_"), (mixtide.GaussianMixture, "means_")):
    alone = estimator(3, random_state=1).fit(X, sample_weight=weights)
    together = clone(estimator(3, random_state=1, comm=world))
    own = getattr(together.fit(mine, sample_weight=np.split(weights, [7001, 7001])[world.rank]), name)
    assert own.tobytes() == getattr(alone, name).tobytes()
    if estimator is mixtide.KMeans:
        assert (np.concatenate(world.allgather(together.labels_)) == alone.labels_).all()
    assert getattr(together.fit("rows.npy"), name).tobytes() == getattr(alone.fit(X), name).tobytes()
    unseeded = getattr(estimator(3, comm=world).fit(mine), name).tobytes()
    assert len(set(world.allgather(unseeded))) == 1
online = [mixtide.MiniBatchKMeans(3, random_state=1, comm=comm).fit("rows.npy") for comm in (world, None)]
assert online[0].inertia_ == online[1].inertia_
ways = ((world, mine), (None, X))
drawn = [mixtide.MiniBatchKMeans(3, random_state=1, comm=comm).fit(rows) for comm, rows in ways]
assert drawn[0].inertia_ == drawn[1].inertia_
if world.rank == 2:
    together.save("model.h5")
    assert (h5py.File("model.h5")["means"][:] == together.means_).all()
"""
    on_three_ranks(code, imports)


def test_some_ranks_fit_while_others_do_not():
    on_three_ranks("""
group = world.Split(world.rank == 0)
if world.rank > 0:
    model = clone(mixtide.KMeans(3, random_state=0, comm=group)).fit(np.array_split(X, 2)[group.rank])
    assert model.inertia_ == mixtide.KMeans(3, random_state=0).fit(X).inertia_
""")


def test_a_fault_on_one_rank_raises_on_all():
    on_three_ranks("""
bad = X.copy()
bad[5, 1] = np.nan
for rows, words in ((bad, "rank 1: row 5, column 1"), (X[:, :3], "rank 1 has 3 columns"), (X[0], "2D array")):
    with pytest.raises(ValueError, match=words):
        mixtide.GaussianMixture(2, comm=world).fit(rows if world.rank == 1 else X)
with pytest.raises(ValueError, match="all with rows must"):
    mixtide.KMeans(2, comm=world).fit(X, sample_weight=2 if world.rank == 1 else None)
model = mixtide.KMeans(2, comm=world)
assert (model.fit(X, sample_weight=2) if world.rank == 0 else model.fit(X[:0])).n_iter_ > 0
""")
