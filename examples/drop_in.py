"""One import changes; the rest is scikit-learn."""

from mixtide import GaussianMixture  # Instead of: from sklearn.mixture import GaussianMixture
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, _ = make_blobs(3000, n_features=8, centers=4, random_state=0)
pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [2, 4, 8]}).fit(X)
print("best:", search.best_params_)
print("posteriors of the first row:", search.predict_proba(X[:1]).round(3))
