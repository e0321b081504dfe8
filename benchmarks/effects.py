"""Bias and coverage of effects, and size and power of the independence test, on known truths."""

import numpy as np
import pandas as pd
from causallearn.graph.GraphNode import GraphNode
from causallearn.utils.cit import CIT
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge
from scipy.special import expit

from blcm_adapters import estimate_effect, estimate_mediation, register_independence_test, to_gcm
from blcm_plugin import datasets
from blcm_plugin._utils.errors import InputError
from blcm_plugin.effects.ordering import build_precedence
from common import fit_estimator, map_seeds, parse_arguments, print_table

ROW_COUNT = 3000
POPULATION_SIZE = 200_000
SETTINGS = {
    "binary items": {},
    "binary outcome": {"is_binary": True},
    "covariate, skewed outcome": {"has_covariate": True},
    "mixed items, binary outcome, covariate": {
        "is_binary": True,
        "has_covariate": True,
        "kinds": ("binary", "likert", "binary", "zero_inflated"),
    },
}


def simulate_population(row_count, strength, seed, is_binary=False, has_covariate=False, cause=None, dose=None):
    """The first latent, and perhaps age, confound everything. `cause` and `dose` intervene."""
    rng = np.random.default_rng(seed)
    uniforms, age = rng.random((5, row_count)), has_covariate * rng.normal(size=row_count)
    first = uniforms[0] < expit(0.5 * age)
    second = uniforms[1] < expit(-0.8 + 1.6 * first + 0.6 * age) if cause is None else np.full(row_count, cause)
    third = uniforms[2] < expit(-1.3 + 1.6 * first + 1.2 * strength * second - 0.4 * age)
    doses = uniforms[3] < expit(-1.5 + 2 * first + second + 0.5 * age) if dose is None else np.full(row_count, dose)
    mean = 1.5 * first + 0.5 * third + 0.5 * age + strength * (0.3 + 0.4 * first) * np.array([second, doses])
    noise = rng.exponential(size=row_count) if has_covariate else rng.normal(size=row_count)
    y, z = 1.0 * (uniforms[4] < expit(mean - 1)) if is_binary else mean + noise
    return np.c_[first, second, third].astype(int), {"age": age, "dose": 1 * doses, "y": y, "z": z}


def fit_study(strength, seed, kinds=("binary",), **options):
    """A blind fit with K given, and the index and the sign of the fitted latent for each true one."""
    states, columns = simulate_population(ROW_COUNT, strength, seed, **options)
    rng = np.random.default_rng([seed, 1])
    items = datasets.simulate_items(states, datasets.generate_gamma(3, 15, rng), kinds, ["monotone"], 0, rng)
    estimator = fit_estimator(items, n_latents=3, latent_types="binary")
    correlations = np.corrcoef(states.T, estimator.transform(items).T)[:3, 3:]
    order = np.abs(correlations).argmax(axis=1)
    return estimator, items, items.assign(**columns), order, np.sign(correlations[range(3), order])


def fit_first_coefficient(response, *predictors):
    return np.linalg.lstsq(np.column_stack([*predictors, np.ones(len(response))]), response)[0][0]


def measure_effect(name, effect, sign, truth, plug_in):
    low, high = sorted(sign * np.array(effect.interval))
    measures = {
        "bias": sign * effect.value - truth,
        "plug-in bias": plug_in - truth,
        "coverage": low <= truth <= high,
        "width": high - low,
    }
    return {(name, measure): value for measure, value in measures.items()}


def evaluate_study(options, strength, seed):
    estimator, items, data, order, signs = fit_study(strength, seed, **options)
    names, covariates = estimator.get_feature_names_out()[order].tolist(), ["age"] * ("has_covariate" in options)
    try:
        build_precedence(estimator.result_, [[name] for name in names])
    except InputError:  # effects that cancel gave a false collider; follow the message's advice
        tiers = BackgroundKnowledge()
        for tier, name in enumerate(names):
            tiers.add_node_to_tier(GraphNode(name), tier)
        estimator = fit_estimator(items, n_latents=3, latent_types="binary", background_knowledge=tiers)
    predicted = np.abs(estimator.predict(items)[:, order] - (signs < 0))
    population = {key: value for key, value in options.items() if key != "kinds"}
    (on, on_columns), (off, off_columns), (_, dosed), (_, undosed) = (
        simulate_population(POPULATION_SIZE, strength, 0, **population, **intervention)
        for intervention in ({"cause": 1}, {"cause": 0}, {"dose": 1}, {"dose": 0})
    )
    causes = predicted[:, [1, 0]]
    queries = {  # treatment, outcome, sign, individual effects, and the plug-in's response and predictors
        "latent on latent": (names[1], names[2], signs[1] * signs[2], (on - off)[:, 2], predicted[:, 2], causes),
        "latent on column": (names[1], "y", signs[1], on_columns["y"] - off_columns["y"], data.y, causes),
        "column on column": ("dose", "z", 1, dosed["z"] - undosed["z"], data.z, np.c_[data.dose, predicted]),
    }
    row = {}
    for name, (treatment, outcome, sign, changes, response, predictors) in queries.items():
        effect = estimate_effect(estimator, data, treatment, outcome, covariates, [*names, "dose"])
        row |= measure_effect(
            name, effect, sign, changes.mean(), fit_first_coefficient(response, predictors, data[covariates])
        )
    return row


def evaluate_trial(latent_type, has_dif, seed):
    """The arm changes one latent, and both change y. The fit does not see the arm, which may bias two of 8 items."""
    rng = np.random.default_rng(seed)
    arm, is_binary = rng.integers(2, size=1000), latent_type == "binary"
    change, deviation = (0.3, 0.5) if is_binary else (0.6, np.sqrt(1.09))
    latent = rng.binomial(1, 0.35 + change * arm) if is_binary else rng.normal(change * arm)
    logits = 1.3 * (latent - latent.mean())[:, None] / deviation + 1.2 * has_dif * arm[:, None] * (np.arange(8) < 2)
    items = pd.DataFrame(1 * (rng.logistic(logits) > 0)).add_prefix("q")
    data = items.assign(arm=arm, y=0.3 * arm + 0.8 * latent + rng.exponential(size=len(arm)))
    estimator = fit_estimator(items, gamma=np.ones((8, 1), int), latent_types=latent_type)
    mediation, totals = estimate_mediation(estimator, data, "arm", "H1", "y"), items.mean(axis=1)
    proxy = 1.0 * (totals > 0.5) if is_binary else totals / totals.std()
    direct, total = fit_first_coefficient(data.y, arm, proxy), fit_first_coefficient(data.y, arm)
    effect = estimate_effect(estimator, data, "arm", "H1", order=["arm", "H1"])
    return (
        measure_effect(
            "on the latent", effect, 1, change / (1 if is_binary else deviation), fit_first_coefficient(proxy, arm)
        )
        | measure_effect("direct", mediation.direct, 1, 0.3, direct)
        | measure_effect("indirect", mediation.indirect, 1, 0.8 * change, total - direct)
    )


def evaluate_tests(strength, seed):
    estimator, items, data, order, _ = fit_study(strength, seed)
    matrix = np.c_[estimator.transform(items), data[["dose", "z"]]]
    tests = {
        "blcm": CIT(matrix, register_independence_test(), estimator=estimator, items=items),
        "Fisher z": CIT(matrix, "fisherz"),
    }
    hypotheses = {
        "latent, latent | latent": (order[1], order[2], [order[0]]),
        "column, column | latents": (3, 4, [0, 1, 2]),
    }
    return {
        (label, name): test(*variables) < 0.05
        for label, variables in hypotheses.items()
        for name, test in tests.items()
    }


def evaluate_skewed_items(row_count, seed):
    """The effect of a binary latent on each item's mean in `to_gcm`, over the difference in the sample."""
    rng = np.random.default_rng(seed)
    state = rng.binomial(1, 0.3, row_count)
    skewed = {
        "lognormal": rng.lognormal(state),
        "exponential": rng.exponential(np.exp(state)),
        "negative binomial": rng.poisson(rng.gamma(1.5, 3 * np.exp(state))),
        "lognormal, half zeros": rng.lognormal(state) * rng.integers(2, size=row_count),
    }
    data = pd.DataFrame(state[:, None] ^ (rng.random((row_count, 10)) < 0.12)).add_prefix("q").assign(**skewed)
    model, quantiles = to_gcm(fit_estimator(data, gamma=np.ones((14, 1)))), (np.arange(5000) + 0.5) / 5000
    ratios = {}
    for name, values in skewed.items():
        low, high = (model.causal_mechanism(name).evaluate(np.full((5000, 1), h), quantiles).mean() for h in (0, 1))
        ratios[name] = (high - low) / (values[state == 1].mean() - values[state == 0].mean())
    return ratios


def show_effects(evaluate, cases, seeds):
    """`cases` maps (setting, variant) to the arguments of `evaluate`."""
    rows = {}
    for (setting, variant), case in cases.items():
        for (query, measure), value in map_seeds(evaluate, seeds, *case).mean(skipna=False).items():
            rows.setdefault((setting, query, variant), {})[measure] = value
    print_table(dict(sorted(rows.items())))
    print_table(pd.DataFrame(rows).T.abs().groupby(level=0).mean().T)


if __name__ == "__main__":
    given = parse_arguments(__doc__, ("effects", "trials", "independence", "gcm"), runs=25)
    if given.part == "independence":
        print_table(
            {name: map_seeds(evaluate_tests, given.seeds, size).mean() for name, size in (("size", 0), ("power", 0.4))}
        )
    elif given.part == "gcm":
        print_table({size: map_seeds(evaluate_skewed_items, given.seeds, size).mean() for size in (1000, 4000)})
    elif given.part == "trials":
        cases = {
            (kind + ", DIF" * has_dif, ""): (kind, has_dif) for kind in ("binary", "continuous") for has_dif in (0, 1)
        }
        show_effects(evaluate_trial, cases, given.seeds)
    else:
        cases = {
            (name, variant): (options, size)
            for name, options in SETTINGS.items()
            for size, variant in enumerate(("null", "non-null"))
        }
        show_effects(evaluate_study, cases, given.seeds)
