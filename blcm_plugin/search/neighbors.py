"""The equivalence classes next to a latent graph."""

from collections.abc import Callable, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Ints, build_mask
from ..graphs.cpdag import Dag, compute_cpdag, extend_to_dag, sort_topologically
from ..model.forms import COVARIATES, PARENTS
from .settings import Settings

MIN_GAIN = -8.0  # a rival with lower log odds changes no confidence visibly


class LocalScore(NamedTuple):
    log_likelihood: float  # of the completed data
    penalty: float
    form: Ints


class Rival(NamedTuple):
    forms: Ints  # of the latents
    gain: float  # in the score: measured by a refit, or else estimated
    cpdag: Ints


def compute_latent_cpdag(forms: Ints, settings: Settings) -> Ints:
    """The latents' part of the class of the graph in which the covariates are mutually dependent causes."""
    n_latents, masks = len(forms), settings.covariate_masks if forms[:, COVARIATES].any() else ()
    dag = [
        int(form[PARENTS]) | build_mask(n_latents + c for c, mask in enumerate(masks) if form[COVARIATES] & mask)
        for form in forms
    ]
    dag += [(1 << c) - 1 << n_latents for c in range(len(masks))]
    known = np.zeros((len(dag), len(dag)), bool)
    known[n_latents:, :n_latents] = True
    if settings.known_arrows is not None:
        known[:n_latents, :n_latents] = settings.known_arrows
    return compute_cpdag(tuple(dag), known)[:n_latents, :n_latents]


def list_rivals(
    forms: Ints,
    settings: Settings,
    score_parents: Callable[[int, int], LocalScore | None],
    discount: Callable[[float, int, int, int], float],
) -> list[Rival]:
    """Every other class that is one edge from a member of the class of the latents' `forms`.

    `score_parents(latent, mask)` is None for a forbidden parent set. `discount(change, a, b, others)` turns a
    change in the completed data's log-likelihood, by an edge between a and b given the latents in the mask
    `others`, into one of the observed data.
    """
    cpdag, visited = compute_latent_cpdag(forms, settings), set()
    rivals = {cpdag.tobytes(): Rival(forms, np.inf, cpdag)}
    present = tuple(forms[:, PARENTS].tolist())
    for dag in dict.fromkeys([present, *(extend_to_dag(cpdag, root) for root in range(len(forms)))]):
        scores = [score_parents(k, parents) for k, parents in enumerate(dag)]
        if None in scores:
            continue
        member = np.array([score.form for score in scores if score])
        for a, b, rival in _iterate_steps(dag):
            step = a, b, dag[a], dag[b], rival[a], rival[b]
            if step in visited:
                continue
            old_a, old_b, new_a, new_b = (scores[a], scores[b], score_parents(a, rival[a]), score_parents(b, rival[b]))
            if not (old_a and old_b and new_a and new_b):
                continue
            change = new_a.log_likelihood + new_b.log_likelihood - old_a.log_likelihood - old_b.log_likelihood
            gain = discount(change, a, b, dag[b] & ~(1 << a)) - (
                new_a.penalty + new_b.penalty - old_a.penalty - old_b.penalty
            )
            if gain > MIN_GAIN * settings.dispersion:
                if sort_topologically(rival) is None:
                    continue
                rival_forms = member.copy()
                rival_forms[[a, b]] = new_a.form, new_b.form
                marks = compute_latent_cpdag(rival_forms, settings)
                if (key := marks.tobytes()) not in rivals or gain > rivals[key].gain:
                    rivals[key] = Rival(rival_forms, gain, marks)
            visited.add(step)
    return [*rivals.values()][1:]


def _iterate_steps(dag: Dag) -> Iterator[tuple[int, int, Dag]]:
    """Graphs, perhaps cyclic, in which only a and b have other parents."""
    for a, b in permutations(range(len(dag)), 2):
        rival = list(dag)  # without a → b if it is there; otherwise with it, in place of any b → a
        rival[b] ^= 1 << a
        rival[a] &= ~(1 << b)
        yield a, b, tuple(rival)
        if dag[b] >> a & 1 and dag[b].bit_count() > 1:  # a takes over b's other parents, as an XOR allows
            rival[a], rival[b] = rival[a] | rival[b] | 1 << b, 0
            yield a, b, tuple(rival)
