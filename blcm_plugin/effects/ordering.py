"""What the fit and a causal order settle about the graph, and the adjustment sets that remain possible."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from .._utils.arrays import Bools, Ints, list_members
from .._utils.errors import InputError
from .._utils.text import format_list
from ..graphs.cpdag import compute_cpdag, extend_to_dag
from ..model.forms import COVARIATES, PARENTS
from ..result import FitResult

MIN_ARROW_CONFIDENCE = 0.95
ORDER_HELP = "Pass order=[...] with the latents' names, causes first, from what you know of the subject."
OTHER_LATENTS = "..."


@dataclass(frozen=True, eq=False)
class Precedence:
    """A partial order of `names`: the K latents, and then columns."""

    result: FitResult
    names: list[str]
    is_before: Bools  # [a, b]; transitive

    def precedes(self, first: str, second: str) -> bool:
        return bool(self.is_before[self.names.index(first), self.names.index(second)])

    def list_earlier_latents(self, name: str) -> list[int]:
        """Response styles are no causes of anything but items."""
        earlier = np.flatnonzero(self.is_before[: len(self.result.latents), self.names.index(name)]).tolist()
        return [k for k in earlier if k not in self.result.styles]

    def list_open_latents(self, name: str) -> list[int]:
        """Latents that may be causes or effects of `name`. A column may be adjacent to any."""
        index, cpdag = self.names.index(name), self.result.discovery.cpdag
        is_open = ~(self.is_before[index] | self.is_before[:, index])[: len(cpdag)]
        if index < len(cpdag):
            is_open &= (cpdag[index] | cpdag[:, index]) == 1
        return [k for k in np.flatnonzero(is_open).tolist() if k not in self.result.styles]


def parse_order(result: FitResult, order: Any, columns: Iterable[str]) -> list[list[str]]:
    """Tiers of names. An ellipsis stands for the latents that `order` does not name."""
    entries = [] if order is None else [order] if isinstance(order, str) else list(order)
    names, known = [OTHER_LATENTS if entry is ... else str(entry) for entry in entries], {*columns, *result.latents}
    for name in names:
        if (name not in known and name != OTHER_LATENTS) or names.count(name) > 1:
            raise InputError(
                f"order must name each latent or column at most once, but has {name!r}. "
                f"The latents are {result.latents}.",
                "order",
            )
    others = [name for name in result.latents if name not in names]
    return [others if name == OTHER_LATENTS else [name] for name in names]


def find_certain_arrows(result: FitResult) -> Bools:
    cpdag = result.discovery.cpdag
    return (cpdag > cpdag.T) & (result.imposed[1] | (result.confidence[1] >= MIN_ARROW_CONFIDENCE))


def build_precedence(
    result: FitResult, tiers: list[list[str]], columns: Iterable[str] = (), path: Sequence[Sequence[str]] = ()
) -> Precedence:
    """From the `tiers` of an order, those of a mediation's `path`, the fitted covariates and the certain arrows."""
    latents, covariates = result.latents, result.schema.covariates.names
    names = list(dict.fromkeys([*latents, *covariates, *columns, *(name for tier in tiers for name in tier)]))
    is_before, identity = np.zeros((len(names), len(names)), bool), np.eye(len(names), dtype=bool)

    def add_arrow(cause: str, effect: str, reason: str) -> None:
        a, b = names.index(cause), names.index(effect)
        if is_before[b, a]:
            source = "order, with the roles of the mediation," if path else "order"
            raise InputError(f"{source} puts {effect} before {cause}, but {reason}.", "order")
        is_before[:] |= np.outer(is_before[:, a] | identity[a], is_before[b] | identity[b])

    for earlier, later in [*combinations(tiers, 2), *combinations(path, 2)]:
        for cause, effect in ((a, b) for a in earlier for b in later):
            add_arrow(cause, effect, "the treatment must precede the mediator, and the mediator the outcome")
    for covariate, latent in ((a, b) for a in covariates for b in latents):
        add_arrow(covariate, latent, f"{covariate} was fitted in covariates, which precede the latents")
    for a, b in np.argwhere(find_certain_arrows(result)).tolist():
        support = "imposed" if result.imposed[1][a, b] else f"confidence {result.confidence[1][a, b]:.2f}"
        reason = f"the fit has the arrow {latents[a]} → {latents[b]} ({support}). Change the order, or refit with "
        add_arrow(latents[a], latents[b], reason + "background_knowledge")
    cpdag = result.discovery.cpdag
    forced = _apply_meek_rules(cpdag, is_before[: len(latents), : len(latents)])
    for a, b in [] if forced is None else np.argwhere(forced & (cpdag == cpdag.T)).tolist():
        if not is_before[b, a]:
            add_arrow(latents[a], latents[b], "")
    return Precedence(result, names, is_before)


def _apply_meek_rules(cpdag: Ints, is_before: Bools) -> Bools | None:
    """The arrows that `is_before` forces within the class, or None if no member of the class follows it."""
    is_directed = cpdag > cpdag.T
    if (is_directed & is_before.T).any():
        return None
    try:
        member = extend_to_dag(cpdag * ~is_before.T)
    except StopIteration:
        return None
    marks = compute_cpdag(member, is_before | is_directed)
    forced = marks > marks.T
    is_acyclic = nx.is_directed_acyclic_graph(nx.from_numpy_array(forced | is_before, create_using=nx.DiGraph))
    return forced if is_acyclic and (compute_cpdag(member) == compute_cpdag(extend_to_dag(cpdag))).all() else None


class Adjustment(NamedTuple):
    confounders: tuple[int, ...]  # the latents that precede the treatment
    intermediates: tuple[int, ...] = ()  # the others that precede the mediators


type Choice = tuple[str, int]  # that an open latent precedes the named treatment or mediator


@dataclass(frozen=True, eq=False)
class AdjustmentSpace:
    """The adjustments of all DAGs that follow `precedence`.

    All known predecessors are adjusted for, not only parents, which guards against a weak edge that the search
    dropped. `reached` are the latents on which the outcome depends directly.
    """

    precedence: Precedence
    treatment: str
    mediators: tuple[str, ...]
    reached: tuple[int, ...]

    def list_choices(self) -> list[Choice]:
        """A neighbor that meets the outcome only through the treatment makes no difference."""
        latents, cpdag = self.precedence.result.latents, self.precedence.result.discovery.cpdag
        relevant = set(range(len(latents)))
        if self.treatment in latents and not self.mediators:
            skeleton = nx.from_numpy_array(cpdag | cpdag.T)
            skeleton.remove_node(latents.index(self.treatment))
            relevant = {
                k for end in self.reached if end in skeleton for k in nx.node_connected_component(skeleton, end)
            }
        return [
            (name, k)
            for name in (self.treatment, *self.mediators)
            for k in self.precedence.list_open_latents(name)
            if k in relevant and latents[k] not in (self.treatment, *self.mediators)
        ]

    def build_adjustment(self, choices: Sequence[Choice]) -> Adjustment:
        latents = self.precedence.result.latents

        def collect_latents(names: Sequence[str]) -> set[int]:
            chosen = [k for name, k in choices if name in names]
            ends = [*names, *(latents[k] for k in chosen)]
            return {*chosen, *(k for end in ends for k in self.precedence.list_earlier_latents(end))}

        confounders = collect_latents([self.treatment])
        others = collect_latents(self.mediators) - confounders
        intermediates = [k for k in others if latents[k] not in (self.treatment, *self.mediators)]
        return Adjustment(tuple(sorted(confounders)), tuple(sorted(intermediates)))

    def list_adjustments(self) -> list[Adjustment]:
        choices = self.list_choices()
        subsets = [subset for size in range(len(choices) + 1) for subset in combinations(choices, size)]
        return list(dict.fromkeys(map(self.build_adjustment, filter(self._is_in_class, subsets)))) or [
            *dict.fromkeys(map(self.build_adjustment, subsets))
        ]

    def _is_in_class(self, choices: Sequence[Choice]) -> bool:
        """Whether these parents of a latent treatment add no collider. A doubtful arrow puts the class in doubt."""
        result, size = self.precedence.result, len(self.precedence.result.latents)
        cpdag = result.discovery.cpdag
        if self.treatment not in result.latents or (find_certain_arrows(result) != (cpdag > cpdag.T)).any():
            return True
        treatment, is_before = result.latents.index(self.treatment), self.precedence.is_before[:size, :size].copy()
        for name, k in self.list_choices():
            if name == self.treatment:
                is_before[(k, treatment) if (name, k) in choices else (treatment, k)] = True
        return _apply_meek_rules(cpdag, is_before) is not None


def build_ordered_graph(precedence: Precedence) -> nx.DiGraph:
    """A DAG of the latents and the fitted covariates that follows `precedence` and holds the fitted distribution.

    No edge is oriented silently. An order from outside the class needs further edges.
    """
    result = precedence.result
    latents, covariates, model = result.latents, result.schema.covariates, result.model
    if edges := [
        f"{a} — {latents[k]}" for i, a in enumerate(latents) for k in precedence.list_open_latents(a) if k > i
    ]:
        raise InputError(f"The data leave the direction of {format_list(edges)} open. {ORDER_HELP}", "order")
    fitted = nx.DiGraph({name: [] for name in (*covariates.names, *latents)})
    fitted.add_edges_from(combinations(covariates.names, 2))
    for name, form in zip(latents, model.forms[model.n_items :], strict=True):
        fitted.add_edges_from((latents[k], name) for k in list_members(form[PARENTS]))
        sources = zip(covariates.names, covariates.masks, strict=True)
        fitted.add_edges_from((source, name) for source, mask in sources if form[COVARIATES] & mask)
    graph = nx.DiGraph({name: [] for name in covariates.names})
    for name in sorted(latents, key=lambda name: precedence.is_before[:, latents.index(name)].sum()):
        earlier = set(graph)
        graph.add_node(name)
        graph.add_edges_from((p, name) for p in earlier if not nx.is_d_separator(fitted, p, name, earlier - {p}))
    return graph
