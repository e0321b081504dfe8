"""Seconds for every public feature through each interface, and for start-up."""

import logging
import os
import subprocess
import sys
import tempfile
import timeit
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
from dowhy import gcm
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import blcm_adapters as adapters
import blcm_plugin as blcm
from blcm_plugin.datasets import MIXED, PAPER_DESIGNS, simulate_paper
from blcm_plugin.graphs.cpdag import sort_topologically
from common import fit_estimator, parse_arguments, print_table, time_call
from families import simulate_standard

SIZES = {
    "1,000 × 15, K=3": (3, 15, 1000),
    "100,000 × 40, K=5": (5, 40, 100_000),
    "5,000 × 100, K=16": (16, 100, 5000),
}


def run_command(*words):
    subprocess.run([sys.executable, "-m", "blcm_plugin", *words], check=True, capture_output=True)


def time_features(size, seed):
    truth = simulate_standard(*size, seed, kinds=MIXED)
    items, rng = truth.data, np.random.default_rng(0)
    data = items.assign(dose=rng.binomial(1, 0.3 + 0.4 * truth.states[:, 0]), y=rng.normal(truth.states[:, 1]))
    data.to_csv("data.csv", index=False)
    estimator, seconds = time_call(fit_estimator, items)
    order, polars = (
        estimator.get_feature_names_out()[sort_topologically(estimator.model_.dag)].tolist(),
        pl.from_pandas(items),
    )

    def run_dowhy():
        model = adapters.to_dowhy(estimator, data, order[1], "y", order=order)
        estimand = model.identify_effect()
        model.refute_estimate(estimand, model.estimate_effect(estimand), "data_subset_refuter", num_simulations=5)

    def run_independence_test():
        from causallearn.utils.cit import CIT

        name = adapters.register_independence_test()
        CIT(np.c_[estimator.transform(items), data.y], name, estimator=estimator, items=items)(0, 1, [2])

    steps = {
        "fit, gamma given": lambda: fit_estimator(items, gamma=truth.gamma),
        "Pipeline fit and predict": lambda: (
            make_pipeline(blcm.BLCMDiscovery(random_state=0), Ridge()).fit(items, data.y).predict(items)
        ),
        "transform": lambda: estimator.transform(items),
        "transform, polars": lambda: estimator.transform(polars),
        "predict": lambda: estimator.predict(items),
        "score": lambda: estimator.score(items),
        "sample as many rows": lambda: estimator.sample(len(items)),
        "summary and certificate": estimator.summary,
        "graph_": lambda: estimator.graph_,
        "repair": lambda: blcm.repair(estimator.gamma_),
        "save and load": lambda: (blcm.save(estimator, "saved.json"), blcm.load("saved.json")),
        "diagnose": lambda: blcm.diagnose(estimator, items),
        "estimate_parameters": lambda: blcm.estimate_parameters(estimator, items),
        "bootstrap, 2 resamples": lambda: blcm.bootstrap(estimator, items, 2, verbose=False),
        "write_report": lambda: blcm.write_report(estimator, items, "report.html"),
        "effect, latent on column": lambda: (
            adapters.estimate_effect(estimator, data, order[1], "y", order=order).interval
        ),
        "effect, column on column": lambda: (
            adapters.estimate_effect(estimator, data, "dose", "y", order=[..., "dose"]).interval
        ),
        "to_dowhy, estimate, 5 refutations": run_dowhy,
        "to_gcm, 10,000 draws": lambda: gcm.draw_samples(adapters.to_gcm(estimator, order), 10_000),
        "independence test, first call": run_independence_test,
        "blcm fit": lambda: run_command("fit", "data.csv", "--ignore", "dose,y", "--force"),
        "blcm score": lambda: run_command("score", "blcm-output/model.json", "data.csv"),
        "blcm check": lambda: run_command("check", "blcm-output/gamma.csv"),
        "blcm effect": lambda: run_command(
            "effect",
            "blcm-output/model.json",
            "data.csv",
            "--treatment",
            "dose",
            "--outcome",
            "y",
            "--order",
            "...,dose",
        ),
    }
    return {"fit": seconds} | {name: time_call(step)[1] for name, step in steps.items()}


def time_start_up():
    def time_program(setup, program, **environment):
        code = f"{setup}; import time; start = time.perf_counter(); {program}; print(time.perf_counter() - start)"
        return float(
            subprocess.run(
                [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, check=True
            ).stdout
        )

    first_fit = (
        "import blcm_plugin as b",
        "b.BLCMDiscovery().fit(b.datasets.simulate_paper(random_state=0).data)",
    )
    return {
        "import, after scikit-learn": min(
            time_program("import sklearn.base", "from blcm_plugin import BLCMDiscovery") for _ in range(3)
        ),
        "first fit ever": time_program(*first_fit, NUMBA_CACHE_DIR=str(Path("cache").absolute())),
        "first fit of a later process": time_program(*first_fit, NUMBA_CACHE_DIR=str(Path("cache").absolute())),
    }


def time_small_jobs():
    papers = [simulate_paper(design, 10_000, seed).data for design in PAPER_DESIGNS for seed in range(5)]
    data = simulate_standard(5, 40, 1_000_000, 0, kinds=MIXED).data
    estimator, row = fit_estimator(data[:5000]), data[:1]
    return {
        "blind fit of the paper's design, 10,000 rows": np.median(
            [time_call(fit_estimator, paper)[1] for paper in papers]
        ),
        "transform a million rows": min(timeit.repeat(lambda: estimator.transform(data), number=1, repeat=3)),
        "transform one row, ms": 1e3 * np.median(timeit.repeat(lambda: estimator.transform(row), number=1, repeat=200)),
    }


if __name__ == "__main__":
    given = parse_arguments(__doc__, ("interfaces", "core"), only="run the sizes whose name holds this")
    logging.getLogger("dowhy").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        if given.part == "core":
            print_table({name: {"seconds": value} for name, value in (time_start_up() | time_small_jobs()).items()})
        else:
            time_features((2, 8, 300), 0)  # pay for imports first
            columns = {
                name: time_features(size, given.first_seed)
                for name, size in SIZES.items()
                if (given.only or "") in name
            }
            print_table(
                {
                    step: {name: column[step] for name, column in columns.items()}
                    for step in next(iter(columns.values()))
                }
            )
