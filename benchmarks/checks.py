"""Whether the diagnostics, the revision of gamma, the bootstrap and the certificate are correct."""

import numpy as np
import pandas as pd

import blcm_plugin as blcm
from blcm_plugin import datasets
from common import fit_estimator, map_seeds, parse_arguments, print_table, time_call
from families import simulate_standard


def match_latents(estimator, truth):
    """The fitted column of each true latent, and whether it is flipped."""
    size = truth.states.shape[1]
    correlations = np.corrcoef(truth.states.T, estimator.transform(truth.data).T)[:size, size:]
    order = np.abs(correlations).argmax(axis=1)
    return order, correlations[range(size), order] < 0


def diagnose_true_model(seed):
    truth = simulate_standard(2 + seed % 4, 24, 2000, seed, kinds=datasets.MIXED if seed % 3 == 0 else ["binary"])
    estimator = fit_estimator(truth.data, latent_types="binary")
    diagnosis, (order, flipped) = blcm.diagnose(estimator, truth.data), match_latents(estimator, truth)
    accuracy = ((estimator.transform(truth.data)[:, order] > 0.5) ^ flipped == truth.states).mean(axis=0)
    error = np.abs(diagnosis.accuracy.to_numpy()[order] - accuracy).max()
    return {
        "no dependent pair": diagnosis.dependent_pairs.empty,
        "looks continuous": diagnosis.looks_continuous,
        "largest accuracy error": error,
    }


def diagnose_continuous_traits(seed):
    rng, size = np.random.default_rng(seed), 1 + seed % 4
    traits = rng.multivariate_normal(np.zeros(size), 0.3 + 0.7 * np.eye(size), 2000)
    pattern = np.tile(np.eye(size), (16, 1))[:16] if seed % 5 < 3 else datasets.generate_gamma(size, 16, rng)
    values = traits @ (pattern * rng.uniform(0.6, 1.3, pattern.shape)).T + rng.normal(
        rng.uniform(-0.7, 0.7, 16), 1, (2000, 16)
    )
    data = pd.DataFrame([values > 0, np.searchsorted([-1.5, -0.5, 0.5, 1.5], values), values][seed % 3])
    return {"looks continuous": blcm.diagnose(fit_estimator(data, gamma=pattern), data).looks_continuous}


def revise_gamma(seed):
    truth = simulate_standard(4, 24, 2000, seed, forms=["and"] if seed % 2 else ["monotone"])
    damaged = np.zeros(truth.gamma.size, bool)
    damaged[np.random.default_rng(seed).permutation(len(damaged))[: round(len(damaged) / 10)]] = True
    wrong = (
        fit_estimator(truth.data, gamma=truth.gamma ^ damaged.reshape(24, 4), revise=True).gamma_ != truth.gamma
    ).ravel()
    return {"damage repaired": 1 - wrong[damaged].mean(), "rest broken": wrong[~damaged].mean()}


def run_bootstrap(seed):
    population = simulate_standard(3, 15, 200_000, seed)
    truth = datasets.Simulation(population.data[:1500], population.states[:1500], population.gamma, population.dag)
    estimator = fit_estimator(truth.data, latent_types="binary")
    result, (order, flipped) = (
        blcm.bootstrap(estimator, truth.data, 40, verbose=False),
        match_latents(estimator, truth),
    )
    states = pd.DataFrame(population.states ^ flipped, columns=estimator.get_feature_names_out()[order])
    covered = []
    for (item, parents, _), row in result.item_probabilities.xs("1", level="level", drop_level=False).iterrows():
        rate = (
            population.data[item][states.eval(parents.replace("=", "==").replace(",", " and"))].mean()
            if parents
            else np.nan
        )
        covered.append(row.low <= rate <= row.high)
    rates, frequencies, adjacent = (
        result.prevalence.loc[states.columns],
        result.gamma.to_numpy()[:, order],
        result.edges.to_numpy()[np.ix_(order, order)],
    )
    skeleton = (truth.dag | truth.dag.T) - np.eye(3)
    return {
        "prevalence covered": ((rates.low <= states.mean()) & (states.mean() <= rates.high)).mean(),
        "item probability covered": np.mean(covered),
        "true K": result.n_latents.get(3, 0),
        "true gamma edge": frequencies[truth.gamma == 1].mean(),
        "false gamma edge": frequencies[truth.gamma == 0].mean(),
        "true lambda edge": pd.Series(adjacent[skeleton == 1]).mean(),
        "false lambda edge": pd.Series(adjacent[skeleton == 0]).mean(),
    }


def run_rank_test(seed):
    truth = simulate_standard(2, 12, 2000, seed, kinds=["binary", "normal", "likert"])
    p_values = blcm.rank_test(fit_estimator(truth.data, gamma=truth.gamma), truth.data).p_values
    return {"rejects K = 1 (power)": p_values[1] < 0.05, "rejects the true K = 2 (size)": p_values[2] < 0.05}


def time_monotone_fit(seed):
    data = simulate_standard(5, 30, 2000, seed, kinds=datasets.MIXED if seed % 2 else ["binary"]).data
    fit_estimator(data[:200], monotone=True, n_latents=2)
    return {
        "time over the default's": time_call(fit_estimator, data, monotone=True)[1] / time_call(fit_estimator, data)[1]
    }


def time_certificate(seed):
    """200 items and 30 latents: random, or two hidden blocks among dense rows or among hardly any."""
    rng = np.random.default_rng(seed)
    gamma = (rng.random((200, 30)) < rng.uniform(0.03, 0.2 if seed % 3 == 0 else 0.9)).astype(int)
    for start in (0, 30) if seed % 3 else ():
        block = np.tril(rng.random((30, 30)) < rng.uniform(0.05, 0.5), -1) + np.eye(30)
        gamma[start : start + 30] = block[:, rng.permutation(30)]
    if seed % 3 == 2:
        gamma[rng.integers(61, 70) :] = 0
    found, seconds = time_call(blcm.check_identifiability, rng.permutation(gamma))
    return {"seconds": seconds, "has blocks": found.blocks is not None, "timed out": found.timed_out}


PARTS = {
    "true_model": diagnose_true_model,
    "continuous_traits": diagnose_continuous_traits,
    "revision": revise_gamma,
    "stability": run_bootstrap,
    "rank": run_rank_test,
    "monotone": time_monotone_fit,
    "certificate": time_certificate,
}

if __name__ == "__main__":
    given = parse_arguments(__doc__, PARTS, runs=40)
    print_table(map_seeds(PARTS[given.part], given.seeds).agg(["mean", "min", "max"]))
