"""Decide the close calls of a model of discrete latents on the likelihood of the observed data.

Expected counts were computed under the present structure, so they overstate what it has and understate
what it lacks. They only nominate changes here, and a refit decides.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Ints, list_members
from .._utils.parallel import map_tasks
from ..estimation.em import run_em
from ..estimation.maximization import change_forms
from ..estimation.score import compute_node_penalty
from ..inference.dispatch import Precision, count_states, estimate_enumeration_work, reweight_posterior
from ..inference.queries import compute_reliabilities
from ..model.forms import DESIGN, FORM_SIZE, PARENTS
from ..model.model import build_forms
from .dag import MAX_CANDIDATES, MAX_LATENT_PARENTS, score_table_subsets
from .forms import score_parents
from .neighbors import MIN_GAIN, LocalScore, Rival, compute_latent_cpdag, list_rivals
from .parents import MAX_PARENTS
from .settings import Constraints
from .structural_em import Fit, StructuralEM


class Change(NamedTuple):
    forms: dict[int, Ints]  # by node
    gain: float  # in the score, estimated generously

    def build_key(self, fit: Fit) -> bytes:
        return np.array([[node, *fit.model.forms[node], *form] for node, form in self.forms.items()]).tobytes()


def discount_change(change: float, information: float) -> float:
    """From the completed to the observed data, which hold the fraction `information` of the evidence."""
    return change * (information if change < 0 else 1 / information)


@dataclass(frozen=True, eq=False)
class Neighborhood:
    """The structures one step away from a fit."""

    em: StructuralEM
    fit: Fit
    max_candidates = MAX_CANDIDATES

    @cached_property
    def reliabilities(self) -> Floats:
        dataset = self.em.dataset.select_rows(
            slice(None, None, 1 + self.em.dataset.n_rows // self.em.config.reliability_rows)
        )
        return np.clip(
            compute_reliabilities(self.fit.model, dataset, Precision(1 << 24, 0, 16, 16, np.float32)), 0.1, 1
        )

    def score_locally(self, node: int, parents: int, constraints: Constraints | None = None) -> LocalScore:
        constraints, form = constraints or self.em.constraints, self.fit.model.forms[node].copy()
        form[PARENTS] = parents
        score = score_parents(self.fit.posterior, self.fit.model, constraints, node, form, -np.inf)
        penalty = compute_node_penalty(self.fit.model, constraints.penalties, node, form)
        return LocalScore(score + penalty, penalty, form)

    def score_parent_sets(self, latent: int, masks: Ints) -> Floats:
        """See `LocalScores`. One discount for all edges keeps equivalent DAGs equal."""
        constraints, information = self.em.constraints, self.reliabilities.mean() ** 2
        penalties, node = constraints.penalties, self.fit.model.n_items + latent
        # The kernel skips a set that scores no better than one of its subsets. With this bonus it must be far worse.
        bonus = penalties.parameter + penalties.edge[node] - MIN_GAIN * penalties.dispersion
        penalties = penalties._replace(
            parameter=float(penalties.parameter / information), edge=(penalties.edge - bonus) / information
        )
        forms, constraints = np.zeros((len(masks), FORM_SIZE), np.int64), constraints._replace(penalties=penalties)
        scores = score_table_subsets(self.fit.posterior, self.fit.model, constraints, node, int(masks[-1]), forms)
        return information * scores - bonus * np.bitwise_count(masks)

    def estimate_change(self, item: int, present: LocalScore, other: LocalScore, information: float) -> Change:
        gain = discount_change(other.log_likelihood - present.log_likelihood, information)
        return Change({item: other.form}, gain - other.penalty + present.penalty)

    def iterate_item_changes(self) -> Iterator[Change]:
        """One parent more or fewer, or another design."""
        constraints, forms = self.em.constraints, self.fit.model.forms
        other_designs = constraints._replace(designs=constraints.designs & ~(1 << forms[:, DESIGN]))
        for item in range(self.fit.model.n_items):
            parents, optional = (
                int(forms[item, PARENTS]),
                list_members(constraints.allowed[item] & ~constraints.required[item]),
            )
            has_other_design = parents.bit_count() > 1 and other_designs.designs[item]
            if not (optional or has_other_design):
                continue
            present = self.score_locally(item, parents)
            if has_other_design and np.isfinite(
                (other := self.score_locally(item, parents, other_designs)).log_likelihood
            ):
                yield self.estimate_change(item, present, other, 0.5)
            for k in optional:
                if parents >> k & 1 or parents.bit_count() < MAX_PARENTS:
                    # The item itself may be what reveals the latent, hence the further discount.
                    information = self.reliabilities[k] * (0.3 if parents >> k & 1 else 0.7)
                    yield self.estimate_change(item, present, self.score_locally(item, parents ^ 1 << k), information)

    def list_rivals(self) -> list[Rival]:
        n_items, constraints = self.fit.model.n_items, self.em.constraints

        @cache
        def score_latent(latent: int, parents: int) -> LocalScore | None:
            allowed, required = (
                int(constraints.allowed[n_items + latent]),
                int(constraints.required[n_items + latent]),
            )
            if parents & ~allowed or required & ~parents or (parents & ~required).bit_count() > MAX_LATENT_PARENTS:
                return None
            return self.score_locally(n_items + latent, parents)

        def discount(change: float, a: int, b: int, _: int) -> float:
            return discount_change(change, self.reliabilities[a] * self.reliabilities[b])

        if (constraints.allowed[n_items:] == constraints.required[n_items:]).all():
            return []
        return list_rivals(self.fit.model.forms[n_items:], self.em.settings, score_latent, discount)


def refit_nodes(em: StructuralEM, fit: Fit, changes: dict[int, Ints], threshold: float = -np.inf) -> Fit:
    """EM after `changes`. A posterior of draws is reweighted, so that the two scores share its noise."""
    forms = fit.model.forms.copy()
    forms[list(changes)] = list(changes.values())
    if fit.is_exact:
        return em.refit(fit, forms, 6, 4 * em.config.final_tolerance, threshold)
    nodes = np.flatnonzero((forms != fit.model.forms).any(axis=1))
    reweight = reweight_posterior(fit.posterior, fit.model, em.dataset, nodes)

    def optimize(forms: Ints) -> Fit:
        start = change_forms(fit.model, forms, fit.posterior, refit_all=False)
        model, posterior, converged = run_em(start, lambda model, _: reweight(model), 1, 0.1, None, nodes)
        return Fit(model, posterior, posterior.log_likelihood - em.compute_penalty(model), converged)

    changed = optimize(forms)  # the present forms gain from these very draws too
    return changed._replace(score=changed.score - optimize(fit.model.forms).score + fit.score, converged=fit.converged)


def refine_locally(em: StructuralEM, fit: Fit, refines_items: bool = True) -> tuple[Fit, list[Rival]]:
    """The fit that no refitted neighbor beats, and its rival latent graphs."""
    config, n_items, rivals = em.config, fit.model.n_items, []
    work = estimate_enumeration_work(em.dataset, count_states(fit.model.latent_levels))
    remaining = max(8, config.max_refit_work // (work if fit.is_exact else 200 * len(fit.posterior.weights)))
    losses: dict[bytes, float] = {}  # a clear loss is not measured again while its nodes stay the same
    for index in range(config.max_refinement_rounds + 1):
        if fit.is_exact or not index:
            fit = em.score(em.optimize(fit.model, 60 if fit.is_exact else 6, config.final_tolerance, fit.posterior))
        neighborhood = Neighborhood(em, fit)
        rivals, count = (
            neighborhood.list_rivals(),
            min(config.max_round_refits, remaining, max(6, remaining // 3)) * (index < config.max_refinement_rounds),
        )
        changes = [Change(dict(enumerate(rival.forms, n_items)), rival.gain) for rival in rivals]
        if count and refines_items:
            changes += [change for change in neighborhood.iterate_item_changes() if change.gain > 0]
        keys = [change.build_key(fit) for change in changes]
        nominated = [i for i, key in enumerate(keys) if changes[i].gain > -config.refit_tolerance and key not in losses]
        nominated = sorted(nominated, key=lambda i: -changes[i].gain)[:count]
        remaining -= len(nominated)
        refit = partial(refit_nodes, em, fit, threshold=fit.score)
        trials = dict(zip(nominated, map_tasks(refit, [changes[i].forms for i in nominated]), strict=True))
        gains = losses | {keys[i]: trial.score - fit.score for i, trial in trials.items()}
        losses = {key: gain for key, gain in gains.items() if gain < -config.min_score_improvement}
        rivals = [rival._replace(gain=gains.get(key, rival.gain)) for rival, key in zip(rivals, keys, strict=False)]
        winners = sorted((i for i in trials if trials[i].score > fit.score + 0.05), key=lambda i: trials[i].score)
        if not winners:
            break
        best = trials[winners[-1]]
        if len(winners) > 1:  # changes to different nodes mostly add up
            combined = refit_nodes(em, fit, {node: form for i in winners for node, form in changes[i].forms.items()})
            best = max(best, combined, key=lambda trial: trial.score)
        fit = best
    return fit, rivals


def refine_structure(em: StructuralEM, fit: Fit) -> tuple[Fit, list[Rival]]:
    """`refine_locally`; and if that is cheap, also rebuild the latent graph from no edges by refits.

    Where the items reveal little of some states, the counts there merely repeat the present graph.
    """
    refined = refine_locally(em, fit)
    model, required = refined[0].model, em.constraints.required[fit.model.n_items :]
    work = estimate_enumeration_work(em.dataset, count_states(model.latent_levels)) * model.n_latents
    optional_count = np.bitwise_count(np.array(model.dag, int) & ~required).sum()
    if optional_count < 2 or not refined[0].is_exact or work > em.config.max_rebuild_work:
        return refined
    empty = dict(enumerate(build_forms(required, model.latent_levels, model.latent_levels), model.n_items))
    rebuilt = refine_locally(em, refit_nodes(em, refined[0], empty), refines_items=False)
    (fit, rivals), (other, _) = sorted([refined, rebuilt], key=lambda result: -result[0].score)
    forms = other.model.forms[model.n_items :]
    cpdag = compute_latent_cpdag(forms, em.settings)
    known = [compute_latent_cpdag(fit.model.forms[model.n_items :], em.settings), *(rival.cpdag for rival in rivals)]
    return fit, rivals + [Rival(forms, other.score - fit.score, cpdag)] * all((cpdag != marks).any() for marks in known)


def toggle_entry(em: StructuralEM, fit: Fit, item: int, latent: int) -> Fit:
    """The fit with one entry of Γ toggled."""
    form = Neighborhood(em, fit).score_locally(item, int(fit.model.forms[item, PARENTS]) ^ 1 << latent).form
    return refit_nodes(em, fit, {item: form})
