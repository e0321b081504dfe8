"""The best fit of binary latents for each K, and the evaluation of proposals against them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Ints, unpack
from .._utils.parallel import map_tasks
from ..data.dataset import EncodedDataset
from ..inference.dispatch import estimate_enumeration_work
from ..model.forms import DESIGN, GATE
from ..model.labels import match_gamma
from .config import SearchConfig
from .conjunctive import build_keyed_datasets
from .initialization import Proposal
from .operators import Completion, complete_fit, compute_residual_spectrum, drop_latents
from .settings import MIN_CHILDREN, Settings
from .spectrum import FeatureSpectrum
from .structural_em import Fit, StructuralEM, build_binary_levels


class Run(NamedTuple):
    gamma: Ints
    log_likelihood: float
    score: float
    is_independent: bool


def compute_gate_fraction(fit: Fit) -> float:
    return float((fit.model.forms[: fit.model.n_items, DESIGN] == GATE).mean())


def fit_proposal(dataset: EncodedDataset, settings: Settings, task: tuple[Proposal, float]) -> Fit:
    """Structural EM from a proposal. It stops early if it cannot come near the score paired with it."""
    (states, parents, warm_up, _), threshold = task
    em, levels = StructuralEM(dataset, settings, states.shape[1]), build_binary_levels(states.shape[1])
    if warm_up == "gates":
        constrained = em.replace_settings(item_model="dina")
        model, posterior = constrained.run(*constrained.initialize(states, levels))[:2]
    elif warm_up == "fixed" and parents is not None:
        constrained = em.replace_settings(gamma=unpack(parents, em.n_latents).astype(float))
        model, posterior = constrained.run(*constrained.initialize(states, levels, parents))[:2]
    elif warm_up == "dense" and 1 < em.n_latents <= settings.config.max_dense_latents:
        model, posterior = em.initialize_dense(states)
    else:
        model, posterior = em.initialize(states, levels, parents)
    return em.run(model, posterior, threshold - settings.config.same_optimum_tolerance)


@dataclass(eq=False)
class Population:
    dataset: EncodedDataset
    settings: Settings
    rng: np.random.Generator
    report: Callable[[int], None]  # called with K after each run
    fits: dict[int, Fit] = field(default_factory=dict)
    history: list[Run] = field(default_factory=list)
    work: float = 0.0
    gate_fraction: float = 0.0  # the largest among the fits of the last proposals
    _completions: dict[int, Completion] = field(default_factory=dict)

    @property
    def config(self) -> SearchConfig:
        return self.settings.config

    @cached_property
    def spectrum(self) -> FeatureSpectrum:
        return FeatureSpectrum.from_dataset(self.dataset)

    @cached_property
    def keyed_datasets(self) -> list[EncodedDataset]:
        return build_keyed_datasets(self.spectrum)

    def get_completion(self, k: int) -> Completion:
        if k not in self._completions or self._completions[k].fit is not self.fits[k]:
            self._completions[k] = complete_fit(self.fits[k], self.spectrum, self.rng)
        return self._completions[k]

    def has_residual_structure(self) -> bool:
        """Whether the items still covary given the best fit's latents: a score test for a further latent."""
        return not compute_residual_spectrum(self.get_completion(self.best_fit.model.n_latents)).is_noise

    def find_surplus_latents(self, fit: Fit) -> list[int]:
        """The latents with too few children, as many of them as `n_latents` allows to be dropped."""
        child_counts = fit.model.gamma.sum(axis=0)
        latents = np.argsort(child_counts, kind="stable")[: (child_counts < MIN_CHILDREN).sum()]
        return latents[: max(0, fit.model.n_latents - self.settings.n_latents[0])].tolist()

    def get_candidate_fits(self) -> list[Fit]:
        """The best admissible fit, then those with another K that come close."""
        fits = [
            fit for k, fit in self.fits.items() if k in self.settings.n_latents and not self.find_surplus_latents(fit)
        ]
        fits.sort(key=lambda fit: -fit.score)
        return [fit for fit in fits if fit.score > fits[0].score - self.config.candidate_tolerance]

    @property
    def best_fit(self) -> Fit:
        return self.get_candidate_fits()[0]

    def count_starts(self) -> tuple[int, int]:
        """The independent starts with the best fit's K, and how many of them reached its optimum."""
        best = self.best_fit
        gamma = best.model.gamma
        runs = [run for run in self.history if run.is_independent and run.gamma.shape == gamma.shape]

        def is_same_optimum(run: Run) -> bool:
            if run.score > best.score - self.config.same_optimum_tolerance:
                return True
            # The same graph, behind only by its items' forms or by sampling noise.
            return run.score > best.score - 2 * len(gamma) and match_gamma(run.gamma, gamma)[1] <= 0.01 * gamma.size

        return len(runs), sum(map(is_same_optimum, runs))

    def evaluate_proposals(self, proposals: list[Proposal]) -> bool:
        """Fit each proposal, and return whether the best score clearly improved."""
        threshold = (self.best_fit.score if self.get_candidate_fits() else -np.inf) + self.config.min_score_improvement
        sizes = [proposal.states.shape[1] for proposal in proposals]
        tasks = [(p, self.fits[k].score if k in self.fits else -np.inf) for p, k in zip(proposals, sizes, strict=True)]
        improved, self.gate_fraction = {}, 0.0
        fits = map_tasks(partial(fit_proposal, self.dataset, self.settings), tasks)
        for proposal, k, fit in zip(proposals, sizes, fits, strict=True):
            if self._record(proposal, fit):
                improved[k] = proposal.is_independent
        pruned = [
            drop_latents(self.get_completion(k), latents)._replace(is_independent=improved[k])
            for k in sorted(improved)
            if self.fits[k].score > threshold and (latents := self._find_weak_latents(k))
        ]
        if pruned:
            self.evaluate_proposals(pruned)
        return bool(self.get_candidate_fits()) and self.best_fit.score > threshold

    def add_proposal(self, proposal: Proposal, threshold: float = -np.inf) -> Fit:
        """Fit one proposal without pruning it, as `fit_proposal` does."""
        fit = fit_proposal(self.dataset, self.settings, (proposal, threshold))
        self._record(proposal, fit)
        return fit

    def _record(self, proposal: Proposal, fit: Fit) -> bool:
        """Returns whether the fit is the best for its K."""
        k = fit.model.n_latents
        self.history.append(Run(fit.model.gamma, fit.log_likelihood, fit.score, proposal.is_independent))
        self.work += self.estimate_work(k)
        self.gate_fraction = max(self.gate_fraction, compute_gate_fraction(fit))
        self.report(k)
        if k not in self.fits or fit.score > self.fits[k].score:
            self.fits[k] = fit
        return self.fits[k] is fit

    def _find_weak_latents(self, k: int) -> list[int]:
        """Those with too few children, or else one that is much weaker than the rest."""
        if k <= self.settings.n_latents[0]:
            return []
        completion = self.get_completion(k)
        is_weak = k > 1 and completion.strengths.min() < self.config.min_relative_strength * np.median(
            completion.strengths
        )
        return self.find_surplus_latents(self.fits[k]) or completion.weakest[: int(is_weak)]

    def estimate_work(self, k: int) -> float:
        """The operations in one iteration with k latents: the E-step, the structural M-step and overhead."""
        dataset, work = self.dataset, estimate_enumeration_work(self.dataset, 1 << k)
        if not self.config.search_precision.can_enumerate(dataset, 1 << k):
            work = 50 * dataset.n_items * max(dataset.n_rows, self.config.search_precision.point_count)
        return float(work + 375 * dataset.level_counts.sum() * min(k, 10) ** 2 + 300_000)

    def count_affordable_runs(self, k: int, max_count: int) -> int:
        """How many optional runs with k latents to make now: each batch may take a sixth of what is left."""
        return max(0, min(max_count, int((self.config.max_work - self.work) // (6 * self.estimate_work(k)))))
