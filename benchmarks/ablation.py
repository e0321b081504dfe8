"""What each operator and tuning constant of the search contributes: switch one off, and compare the results."""

from dataclasses import replace
from functools import partial
from itertools import product
from unittest.mock import patch

import pandas as pd
from joblib import Parallel, delayed

from blcm_plugin import compare
from blcm_plugin.search.config import SearchConfig
from blcm_plugin.search.settings import Settings
from common import fit_estimator, parse_arguments, print_table, time_call
from families import FAMILIES

DEFAULT = SearchConfig()
VARIANTS = {
    "default": {},
    **{
        f"without {name}": {
            "operators": tuple(other for other in DEFAULT.operators if other != name),
            "confirming_operators": tuple(other for other in DEFAULT.confirming_operators if other != name),
        }
        for name in DEFAULT.operators
    },
    "without early confirmation": {"confirming_operators": ()},
    "without perturbation": {"max_runs_without_improvement": 0, "max_brief_runs_without_improvement": 0},
    "without dense warm-up": {"max_dense_latents": 0},
    "without pruning weak latents": {"min_relative_strength": 0.0},
    "without refits": {"refit_tolerance": -1e9},
    "without rebuilding the graph": {"max_rebuild_work": 0},
    "without the probe's margin": {"max_binary_deficit": 0.0},
    "without the mixed-type penalty": {"mixed_type_penalty": 0.0},
}


def measure_fit(changes, family, seed):
    truth = family(seed)
    with patch("blcm_plugin.estimator.parameters.Settings", partial(Settings, config=replace(DEFAULT, **changes))):
        estimator, seconds = time_call(fit_estimator, truth.data)
    errors = compare(estimator, truth)
    return {
        "wrong K": not errors.right_k,
        "gamma errors": errors.gamma_errors,
        "lambda errors": errors.lambda_errors,
        "score": estimator.scores_[estimator.n_latents_],
        "seconds": seconds,
    }


if __name__ == "__main__":
    given = parse_arguments(__doc__, runs=5, only="names of families, with semicolons")
    families = [family for name, family in FAMILIES.items() if not given.only or name in given.only.split(";")]
    threshold = None
    for name, changes in VARIANTS.items():  # the default is first
        tasks = (delayed(measure_fit)(changes, *case) for case in product(families, given.seeds))
        result = pd.DataFrame(Parallel(-1)(tasks))
        threshold = result.score - DEFAULT.min_score_improvement if threshold is None else threshold
        print_table({name: {**result.drop(columns="score").sum(), "lower scores": (result.score < threshold).sum()}})
