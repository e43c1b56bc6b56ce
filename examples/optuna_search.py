"""Tunes a mixture with Optuna: concurrent trials under one memory cap, and pruning of the poor ones.

For a plain grid, mixtide.select is much faster.
"""

import warnings

import mixtide
import numpy as np
import optuna
from sklearn.exceptions import ConvergenceWarning

STEPS = 5
ITERATIONS_PER_STEP = 3

random = np.random.default_rng(0)
rows = 4 * random.normal(size=(6, 8))[random.integers(6, size=4000)] + random.normal(size=(4000, 8))
# Paths serve as well as arrays. Both parts are views, so no trial copies a row.
train, holdout = mixtide.Dataset(rows).split(0.25)


def objective(trial: optuna.Trial) -> float:
    mixture = mixtide.GaussianMixture(
        trial.suggest_int("n_components", 2, 12),
        reg_covar=trial.suggest_float("reg_covar", 1e-6, 1, log=True),
        max_iter=ITERATIONS_PER_STEP,
        warm_start=True,  # Each fit() goes on from the last.
        random_state=trial.number,
        memory="256M",  # Estimators with equal settings share this budget, and their threads.
    ).set_params(covariance_type=trial.suggest_categorical("covariance_type", ["diag", "full"]))
    for step in range(1, STEPS + 1):
        score = mixture.fit(train).score(holdout)
        trial.report(score, step)
        if trial.should_prune():
            raise optuna.TrialPruned
        if mixture.converged_:
            break
    return score


warnings.simplefilter("ignore", ConvergenceWarning)
optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(
    direction="maximize", pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1)
)
# Fits release the GIL, so threads run them side by side. A trial that fails does not end the study.
study.optimize(objective, n_trials=32, n_jobs=4, catch=mixtide.Error)

pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
print(f"best: {study.best_params}, with a hold-out log-likelihood of {study.best_value:.3f}")
print(f"{len(pruned)} of {len(study.trials)} trials were pruned")
mixtide.release_memory()
print(f"mixtide now holds {mixtide.memory_usage()['host']} bytes")
