"""Whether standard errors, intervals and tests have their nominal rates, and agree with R's CDM and mirt."""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from blcm_plugin import BLCMDiscovery, diagnose, estimate_parameters
from common import fit_estimator, map_seeds, parse_arguments, print_table

Q_MATRIX = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]] * 3 + [[1, 1, 0], [0, 1, 1], [1, 0, 1]] * 2)
GUESSES, SLIPS = np.linspace(0.05, 0.3, 15), np.linspace(0.25, 0.05, 15)
SCALES = np.eye(2, dtype=int).repeat(6, axis=0)
SLOPES, INTERCEPTS, CORRELATION = np.linspace(1, 2, 12), np.tile([-1, 0, 1], 4), 0.5
SCHOOL_COUNT = 50


def simulate_skills(row_count, rng, school_deviation=0.0):
    """DINA items of a chain of three skills, each of prevalence 0.5. Schools differ in the first."""
    schools = np.arange(row_count) % SCHOOL_COUNT
    first = rng.random(row_count) < expit(rng.normal(0, school_deviation, SCHOOL_COUNT)[schools])
    states = np.column_stack([first, rng.random((row_count, 2)) < 0.3]).cumsum(axis=1) % 2
    rates = np.where(states @ Q_MATRIX.T == Q_MATRIX.sum(axis=1), 1 - SLIPS, GUESSES)
    return pd.DataFrame((rng.random(rates.shape) < rates).astype(int)).add_prefix("q"), schools, states


def simulate_traits(row_count, rng):
    """Two-parameter logistic items of two correlated traits."""
    traits = rng.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]], row_count)
    rates = expit(SLOPES * (traits @ SCALES.T) + INTERCEPTS)
    return pd.DataFrame((rng.random(rates.shape) < rates).astype(int)).add_prefix("q"), traits


def simulate_school_effects(rng):
    """Two independent binary latents. Schools differ in each latent and in each item, all independently."""
    schools = np.arange(4000) % 20
    states = rng.random((4000, 2)) < expit(rng.normal(0, 2, (20, 2))[schools])
    logits = 3 * (states @ SCALES.T - 0.5) + rng.normal(0, 0.8, (20, 12))[schools]
    return pd.DataFrame((rng.logistic(size=logits.shape) < logits).astype(int)).add_prefix("q"), schools


def measure_coverage(table, truth):
    return ((table.low <= truth) & (truth <= table.high)).mean()


def select_parameter(estimates, parameter):
    return estimates.items.xs(parameter, level="parameter")


def measure_skill_coverage(estimates):
    edges = estimates.edges.xs("probability", level="scale")
    is_true = np.array([{*pair} != {"H1", "H3"} for pair in edges.index])
    return {
        "guess": measure_coverage(select_parameter(estimates, "guess"), GUESSES),
        "slip": measure_coverage(select_parameter(estimates, "slip"), SLIPS),
        "prevalence": measure_coverage(estimates.prevalence, 0.5),
        "profile": measure_coverage(estimates.profiles, np.array([49, 21, 9, 21, 21, 9, 21, 49]) / 200),
        "true edge": measure_coverage(edges[is_true], 0.4),
        "correlation": measure_coverage(estimates.correlations, [0.4, 0.16, 0.4]),
        "a false edge is selected": not is_true.all(),
    }


def cover_binary(seed):
    data = simulate_skills(1000, np.random.default_rng(seed))[0]
    return measure_skill_coverage(estimate_parameters(fit_estimator(data, gamma=Q_MATRIX, item_model="dina"), data))


def cover_survey(seed):
    """50 schools, with rows that have the first skill sampled at half the rate."""
    rng = np.random.default_rng(seed)
    data, schools, states = simulate_skills(3000, rng, 1.0)
    is_kept = rng.random(3000) < 1 - states[:, 0] / 2
    data, schools, weights = data[is_kept], schools[is_kept], 1.5 * (1 + states[is_kept, 0])
    estimator = fit_estimator(data, weights, gamma=Q_MATRIX, item_model="dina")
    naive = measure_coverage(estimate_parameters(estimator, data).prevalence[:1], 0.5)
    coverage = measure_skill_coverage(estimate_parameters(estimator, data, clusters=schools))
    return coverage | {"first prevalence, ignoring clusters": naive}


def cover_continuous(seed):
    data = simulate_traits(1000, np.random.default_rng(seed))[0]
    estimates = estimate_parameters(fit_estimator(data, gamma=SCALES, latent_types="continuous"), data)
    grid = np.linspace(-6, 6, 121)
    margins = np.average(expit(np.outer(grid, SLOPES) + INTERCEPTS), axis=0, weights=np.exp(-(grid**2) / 2))
    return {
        "slope": measure_coverage(select_parameter(estimates, "slope"), SLOPES),
        "intercept": measure_coverage(select_parameter(estimates, "intercept"), INTERCEPTS),
        "threshold": measure_coverage(select_parameter(estimates, "threshold"), -ndtri(margins)),
        "edge": measure_coverage(estimates.edges, CORRELATION),
        "correlation": measure_coverage(estimates.correlations, CORRELATION),
    }


def measure_test_sizes(seed):
    """Rejections at 5% under a true model, with 10% of cells missing and groups that differ in a latent."""
    rng = np.random.default_rng(seed)
    if seed % 2:
        (data, latents), options = simulate_traits(1000, rng), {"gamma": SCALES, "latent_types": "continuous"}
    else:
        (data, _, latents), options = simulate_skills(1000, rng), {"gamma": Q_MATRIX, "item_model": "dina"}
    data, groups = data.mask(rng.random(data.shape) < 0.1), rng.random(1000) < expit(latents[:, 0])
    diagnosis = diagnose(fit_estimator(data, **options), data, groups=groups)
    return {
        "M2": diagnosis.fit_indices.p_value < 0.05,
        "M2 / df": diagnosis.fit_indices.m2 / diagnosis.fit_indices.df,
        "any pair": len(diagnosis.dependent_pairs) > 0,
        "any item fit": (diagnosis.item_fit.p_value < 0.05).any(),
        "any DIF": (diagnosis.dif.p_value < 0.05).any(),
        "any prerequisite": diagnosis.hierarchy.is_supported.any(),
        "wrong latent type": diagnosis.looks_continuous != seed % 2,
    }


def measure_pair_test_size(seed):
    """Rejections at 5% where the fit absorbs most: three traits with three continuous or rating items each."""
    rng, gamma = np.random.default_rng(seed), np.eye(3).repeat(3, axis=0)
    values = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 300) @ gamma.T + rng.normal(size=(300, 9))
    data = pd.DataFrame(np.searchsorted([-1, 0, 1, 2], values) if seed % 2 else values)
    diagnosis = diagnose(fit_estimator(data, gamma=gamma, latent_types="continuous", latent_model="saturated"), data)
    return {"any pair": len(diagnosis.dependent_pairs) > 0, "any item fit": (diagnosis.item_fit.p_value < 0.05).any()}


def count_spurious_structure(seed):
    data, schools = simulate_school_effects(np.random.default_rng(seed))
    counts = {}
    for name, clusters in {"ignoring clusters": None, "with clusters": schools}.items():
        estimator = BLCMDiscovery(random_state=0).fit(data, clusters=clusters)
        counts[f"K = 2, {name}"] = estimator.n_latents_ == 2
        counts[f"false edges, {name}"] = len(estimator.lambda_edges_) + len(estimator.item_edges_)
    return counts


CDM_SCRIPT = """
fit <- CDM::din(data, read.csv("gamma.csv"), progress = FALSE, conv.crit = 1e-6)
errors <- sqrt(diag(vcov(fit)))
write.csv(data.frame(estimate = c(fit$guess$est, fit$slip$est), std_error = c(
    errors[paste0(names(data), "_guess")], errors[paste0(names(data), "_slip")])))
"""
MIRT_SCRIPT = """
fit <- mirt::mirt(data, 1, SE = TRUE, verbose = FALSE)
table <- mirt::coef(fit, printSE = TRUE)[names(data)]
get <- function(row) c(sapply(table, function(item) item[row, "a1"]), sapply(table, function(item) item[row, "d"]))
m2 <- mirt::M2(fit)
write.csv(data.frame(estimate = unname(get("par")), std_error = unname(get("SE")), m2 = m2$M2, df = m2$df))
"""


def run_r(script, data, gamma):
    with tempfile.TemporaryDirectory() as directory:
        data.to_csv(Path(directory, "data.csv"), index=False)
        pd.DataFrame(gamma).to_csv(Path(directory, "gamma.csv"), index=False)
        Path(directory, "script.R").write_text('data <- read.csv("data.csv")' + script)
        output = subprocess.run(["Rscript", "script.R"], cwd=directory, stdout=subprocess.PIPE, text=True, check=True)
    return pd.read_csv(io.StringIO(output.stdout))


def compare_with_r(seed):
    rng, row = np.random.default_rng(seed), {}
    skills, traits = simulate_skills(2000, rng)[0], simulate_traits(2000, rng)[0].iloc[:, :6]
    for peer, script, data, parameters, options in [
        (
            "CDM",
            CDM_SCRIPT,
            skills,
            ("guess", "slip"),
            {"gamma": Q_MATRIX, "item_model": "dina", "latent_model": "saturated"},
        ),
        ("mirt", MIRT_SCRIPT, traits, ("slope", "intercept"), {"gamma": SCALES[:6, :1], "latent_types": "continuous"}),
    ]:
        estimator, expected = fit_estimator(data, **options), run_r(script, data, options["gamma"])
        estimates = estimate_parameters(estimator, data)
        table = pd.concat([select_parameter(estimates, name) for name in parameters], ignore_index=True)
        row[f"{peer}: largest difference, in standard errors"] = (
            (table.estimate - expected.estimate).abs() / expected.std_error
        ).max()
        row[f"{peer}: largest relative difference of standard errors"] = (
            (table.std_error / expected.std_error - 1).abs().max()
        )
    indices = diagnose(estimator, data).fit_indices
    return row | {
        "mirt: difference in M2": indices.m2 - expected.m2[0],
        "mirt: difference in df": indices.df - expected.df[0],
    }


PARTS = {
    "binary": cover_binary,
    "survey": cover_survey,
    "continuous": cover_continuous,
    "tests": measure_test_sizes,
    "pairs": measure_pair_test_size,
    "structure": count_spurious_structure,
    "peers": compare_with_r,
}

if __name__ == "__main__":
    given = parse_arguments(__doc__, PARTS, runs=200)
    print_table(map_seeds(PARTS[given.part], given.seeds).agg(["mean", "min", "max"]))
