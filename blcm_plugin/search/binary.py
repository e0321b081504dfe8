"""The global search for binary latents: when each initialization and each operator is applied."""

from collections.abc import Callable

import numpy as np

from ..estimation.score import LATENT_PARAMETERS
from ..graphs.cpdag import build_adjacency
from .conjunctive import initialize_conjunctive
from .initialization import Proposal, align_to_gamma, initialize_from_gamma, initialize_random, initialize_spectral
from .operators import (
    add_latent,
    attach_filters,
    drop_latents,
    perturb_latents,
    relax_edges,
    rename_classes,
    replace_latent,
    split_classes,
)
from .population import Population, compute_gate_fraction
from .structural_em import Fit


def propose_spectral_starts(population: Population, k: int) -> list[Proposal]:
    variants = [(None, False)] if k == 1 else [(None, True), (0.3, False)]
    return [initialize_spectral(population.spectrum, k, population.rng, *variant) for variant in variants]


def search_blind(population: Population, is_competitive: Callable[[Fit], bool] = lambda _: True) -> None:
    """The search is brief while the best fit is not `is_competitive` with latents of other types."""
    if confirm_optimum(population):
        return
    scan_latent_counts(population)
    if population.settings.n_latents[-1] and population.dataset.level_counts.max() > 1:
        apply_operators(population, population.config.operators)
        run_iterated_local_search(population, is_competitive)


def confirm_optimum(population: Population) -> bool:
    """Whether the best fit so far is clearly the answer, so that a costly search can be spared.

    It must be reached by an independent start too, have no sign of conjunctive items, and survive the
    operators that change K. A further latent is fitted only if the residuals show one.
    """
    config = population.config
    if not (config.confirming_operators and population.get_candidate_fits()):
        return False
    k = population.best_fit.model.n_latents
    if population.estimate_work(k) < config.cheap_work:
        return False
    for variant in ((0.3, False), (None, True)):
        if population.count_starts()[1] < 2:
            population.evaluate_proposals([initialize_spectral(population.spectrum, k, population.rng, *variant)])
    best = population.best_fit
    if (
        population.count_starts()[1] < 2
        or compute_gate_fraction(best) > config.min_gate_fraction
        or _may_have_conjunctions(best)
    ):
        return False
    apply_operators(population, config.confirming_operators + ("add",) * population.has_residual_structure())
    return (
        len(population.get_candidate_fits()) == 1
        and population.best_fit.score < best.score + config.same_optimum_tolerance
    )


def _may_have_conjunctions(fit: Fit) -> bool:
    """Conjunctions taken for latents have pure children, and depend on each other through their parts."""
    model = fit.model
    return bool((model.gamma.sum(axis=1) == 1).mean() > 0.5 and build_adjacency(model.dag).sum() >= model.n_latents)


def scan_latent_counts(population: Population) -> None:
    """Try ever larger K, in growing steps, until the score falls."""
    allowed = population.settings.n_latents
    if allowed[0] == 0 and 0 not in population.fits:
        population.evaluate_proposals(
            [Proposal(np.zeros((population.dataset.n_rows, 0), np.int64), is_independent=True)]
        )
    if allowed[-1] == 0:
        return
    factor_count, best_score = population.spectrum.count_factors(allowed[-1]), -np.inf
    sizes = sorted({min(max(k, allowed[0]), allowed[-1]) for k in population.config.latent_count_grid})
    for k in sizes[sum(k <= min(factor_count / 2, 16) for k in sizes[1:]) :]:
        if population.get_candidate_fits() and k < population.best_fit.model.n_latents:
            continue
        population.evaluate_proposals(propose_spectral_starts(population, k))
        if (
            population.best_fit.model.n_latents < k
            or population.best_fit.score < best_score + population.config.min_score_improvement
        ):
            break
        best_score = population.best_fit.score


def apply_operators(population: Population, names: tuple[str, ...]) -> None:
    """Apply each operator to the best fit for as long as it gains, until none does."""
    index = failure_count = 0
    while failure_count < len(names):
        k = population.best_fit.model.n_latents
        has_improved = OPERATORS[names[index]](population, k)
        if has_improved and (population.count_affordable_runs(k, 1) or population.best_fit.model.n_latents != k):
            failure_count = 0
        else:
            index, failure_count = (index + 1) % len(names), failure_count + 1


def _try_renaming(population: Population, k: int) -> bool:
    completion = population.get_completion(k)
    return population.evaluate_proposals([*rename_classes(completion), *split_classes(completion, population.rng)])


def _try_filters(population: Population, k: int) -> bool:
    return k > 0 and population.evaluate_proposals(attach_filters(population.get_completion(k), population.rng))


def _propose_drops(population: Population, k: int) -> list[Proposal]:
    completion, count = (
        population.get_completion(k),
        5 if population.estimate_work(k) < population.config.cheap_work else 2,
    )
    return [drop_latents(completion, [latent]) for latent in completion.weakest[:count]]


def _try_dropping(population: Population, k: int) -> bool:
    return (
        k > 1
        and k - 1 in population.settings.n_latents
        and population.evaluate_proposals(_propose_drops(population, k))
    )


def _try_adding(population: Population, k: int) -> bool:
    """One latent more; if that does not gain, the new one may still be better than an old one."""
    if k >= population.settings.n_latents[-1] + (k > 1):
        return False
    threshold = population.best_fit.score - population.config.candidate_tolerance
    proposals = [add_latent(population.get_completion(k), population.rng)]
    if k + 1 not in population.fits:
        is_cheap = population.estimate_work(k) < population.config.cheap_work
        proposals.append(initialize_spectral(population.spectrum, k + 1, population.rng, None, is_cheap))
    if population.evaluate_proposals(proposals):
        return True
    is_close = population.count_affordable_runs(k, k) > 0 and population.fits[k + 1].score > threshold
    return is_close and population.evaluate_proposals(_propose_drops(population, k + 1))


def _try_replacing(population: Population, k: int) -> bool:
    completion = population.get_completion(k)
    latents = completion.weakest[: population.count_affordable_runs(k, 3) * (k > 1)]
    replacements = [replace_latent(completion, latent, population.rng) for latent in latents]
    return bool(latents) and population.evaluate_proposals([relax_edges(completion), *replacements])


def _try_restarting(population: Population, k: int) -> bool:
    """Independent starts, unless two agree already. A neighboring K that is not far behind gets them too."""
    best, config, spectrum, rng = population.best_fit, population.config, population.spectrum, population.rng
    # In a dense Γ, one latent may be the interaction of others.
    is_dense = k > 2 and best.model.gamma.mean() > 0.6 and population.estimate_work(k) < config.cheap_work
    neighbors = [
        size
        for size, fit in sorted(population.fits.items())
        if abs(size - k) == 1
        and size > 1
        and size in population.settings.n_latents
        and not population.find_surplus_latents(fit)
        if fit.score > best.score - 3 * config.candidate_tolerance or (size < k and is_dense)
    ]
    sizes = [k] * (k > 1 and population.count_starts()[1] < 2) + neighbors
    variants = [(1.0, True), (0.1, False), (0.3, True), (None, True)][: population.count_affordable_runs(k, 4)]
    proposals = [initialize_spectral(spectrum, size, rng, *variant) for size in sizes for variant in variants]
    proposals += [initialize_random(spectrum, k - 1, rng, None) for _ in range(4 * (k - 1 in neighbors))]
    return population.evaluate_proposals(proposals) or population.evaluate_proposals(
        [proposal for size in neighbors for proposal in rename_classes(population.get_completion(size))]
    )


def _propose_conjunctive(population: Population, sizes: list[int]) -> list[Proposal]:
    return [
        initialize_conjunctive(population.spectrum, population.keyed_datasets, size, population.rng) for size in sizes
    ]


def _try_conjunctive(population: Population, k: int) -> bool:
    """Starts for AND and OR items, with up to K latents, for as long as there is a sign of such items."""
    sizes = [size for size in range(k, max(1, k // 2), -1) if size in population.settings.n_latents]
    if not sizes or population.settings.item_model != "auto" or not population.count_affordable_runs(k, 1):
        return False
    is_suspect = _may_have_conjunctions(population.best_fit)
    for batch in range(4):
        count = population.count_affordable_runs(k, 6 if batch or is_suspect else 2)
        if population.evaluate_proposals(_propose_conjunctive(population, np.resize(sizes, count).tolist())):
            return True
        if not is_suspect and (population.gate_fraction < 0.25 or population.count_starts()[1] > 2):
            break
    return population.gate_fraction >= 0.25 and population.evaluate_proposals(
        [add_latent(population.get_completion(size), population.rng) for size in sizes[1:2] if size in population.fits]
    )


OPERATORS: dict[str, Callable[[Population, int], bool]] = {
    "rename": _try_renaming,
    "filter": _try_filters,
    "drop": _try_dropping,
    "add": _try_adding,
    "replace": _try_replacing,
    "restart": _try_restarting,
    "conjunctive": _try_conjunctive,
}


def run_iterated_local_search(population: Population, is_competitive: Callable[[Fit], bool]) -> None:
    """Perturb the candidates while few independent starts agree, or another K is close."""
    config, runs_without_improvement = population.config, 0
    while sizes := _list_unsettled_sizes(population):
        is_hard = len(sizes) > 1 or compute_gate_fraction(population.best_fit) > config.min_gate_fraction
        is_hard &= is_competitive(population.best_fit)
        limit = config.max_runs_without_improvement if is_hard else config.max_brief_runs_without_improvement
        if runs_without_improvement >= limit or population.count_affordable_runs(max(sizes), len(sizes)) < len(sizes):
            return
        proposals = [proposal for k in sizes for proposal in _propose_perturbations(population, k)]
        has_improved = population.evaluate_proposals(proposals)
        runs_without_improvement = 0 if has_improved else runs_without_improvement + len(proposals) // len(sizes)


def _list_unsettled_sizes(population: Population) -> list[int]:
    """The values of K whose best fit may yet improve and become the best of all."""
    sizes = [fit.model.n_latents for fit in population.get_candidate_fits()]
    start_count, best_count = population.count_starts()
    # A larger K has more local optima, so its score says little if its extra latent explains anything.
    larger, parameter = sizes[0] + 1, 0.5 * np.log(max(population.dataset.total_weight, 3))
    threshold = population.best_fit.log_likelihood + (LATENT_PARAMETERS + 1) * parameter
    min_best_count = 2.0
    if larger in population.settings.n_latents and any(
        run.gamma.shape[1] == larger and run.log_likelihood > threshold for run in population.history
    ):
        min_best_count = max(2, population.config.min_agreeing_fraction * start_count)
        if len(sizes) > 1 or best_count < min_best_count:
            sizes.append(larger)
    return [] if len(sizes) == 1 and best_count >= min_best_count else [k for k in dict.fromkeys(sizes) if k]


def _propose_perturbations(population: Population, k: int) -> list[Proposal]:
    completion, rng, settings = population.get_completion(k), population.rng, population.settings
    latent = int(rng.integers(k))
    proposals = [
        perturb_latents(completion, rng),
        replace_latent(completion, latent, rng),
        relax_edges(completion),
        initialize_random(population.spectrum, k, rng, "dense"),
    ]
    if (
        k > 2
        and settings.item_model == "auto"
        and compute_gate_fraction(completion.fit) > settings.config.min_gate_fraction
    ):
        proposals += _propose_conjunctive(population, [k, k - 1])
    if k + 1 in settings.n_latents:
        proposals.append(add_latent(completion, rng))
    if k + 1 in population.fits:
        proposals.append(drop_latents(population.get_completion(k + 1), [int(rng.integers(k + 1))]))
    if k > 1 and k - 1 in settings.n_latents:
        proposals.append(drop_latents(completion, [latent]))
    return proposals


def search_with_gamma(population: Population) -> None:
    """Fit a gamma that is wholly or partly given, restarting for as long as the starts disagree."""
    gamma, spectrum, rng = population.settings.gamma, population.spectrum, population.rng
    assert gamma is not None
    k, runs_without_improvement = gamma.shape[1], 0
    proposals = [initialize_from_gamma(spectrum, gamma, rng, noise) for noise in (0, 0.5)]
    if population.settings.item_model == "auto":
        proposals.append(proposals[0]._replace(warm_up="gates"))
    if np.isnan(gamma).any():
        proposals += [align_to_gamma(proposal, spectrum, gamma) for proposal in propose_spectral_starts(population, k)]
    population.evaluate_proposals(proposals)
    while runs_without_improvement < _get_restart_limit(population, k) and population.count_affordable_runs(k, 1):
        proposals = [perturb_latents(population.get_completion(k), rng) for _ in range(3)]
        proposals.append(initialize_from_gamma(spectrum, gamma, rng, 1.0))
        runs_without_improvement = (
            0 if population.evaluate_proposals(proposals) else runs_without_improvement + len(proposals)
        )


def _get_restart_limit(population: Population, k: int) -> int:
    """For a given gamma. With few rows for each parameter there are many local maxima, even if the starts agree."""
    config, (start_count, best_count) = population.config, population.count_starts()
    if best_count < max(2, start_count / 2):
        return config.max_runs_without_improvement
    dataset = population.dataset
    parameter_count = population.best_fit.model.count_parameters(dataset.is_unordered)
    is_sparse = dataset.total_weight < config.min_rows_per_parameter * parameter_count
    return config.max_sparse_restarts * (is_sparse and population.estimate_work(k) < 5 * config.cheap_work)
