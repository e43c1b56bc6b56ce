"""Train on a file under a memory cap, with a hold-out that is never copied, and feed it to other code."""

import mixtide
import numpy as np

random = np.random.default_rng(0)
np.save("rows.npy", random.normal(size=(50_000, 10)) + 4 * random.integers(3, size=(50_000, 1)))

train, test = mixtide.Dataset("rows.npy").split(0.1)
model = mixtide.GaussianMixture(3, covariance_type="diag", memory="128M", random_state=0).fit(train)
print(f"{train.shape[0]} rows; held-out log-likelihood {model.score(test):.4f}")
model.save("model.h5")  # For mixtide.load, or `mixtide predict model.h5 rows.npy`.

# With PyTorch, torch.from_numpy(block) makes a tensor of each without a copy.
clusters = mixtide.MiniBatchKMeans(3, random_state=0)
for block in train.blocks(2048, shuffle=0):
    clusters.partial_fit(block)
print("centres, first column:", np.sort(clusters.cluster_centers_[:, 0]).round(1))
