"""Whether one binary latent is a prerequisite of another: no row has the second without the first."""

from itertools import permutations

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from scipy.stats import binom

from .._utils.arrays import Bools, Numbers
from ..estimation.em import run_em
from ..estimation.maximization import change_forms
from ..graphs.cpdag import sort_topologically
from ..inference.posterior import Posterior
from ..model.forms import DESIGN, PARENTS, SATURATED, TABULATED, count_cells
from ..model.model import Model
from ..model.sampling import Support
from ..search.structural_em import Fit, StructuralEM
from ..uncertainty.quantities import IMPOSED_PROPORTION

MAX_RELATIVE_PROPORTION = 1 / 3  # of the proportion under independence; a fuller cell is not tested
MIN_EXPECTED_ROWS = 20  # in the cell under independence
MAX_TESTS = 6
MAX_CYCLES = 15
TOLERANCE = 0.1
COLUMNS = ["prerequisite", "dependent", "proportion", "statistic", "df", "p_value", "is_supported"]


def find_hierarchy(em: StructuralEM, model: Model, support: Support, names: list[str]) -> pd.DataFrame:
    """Likelihood-ratio tests that a cell is empty, for the pairs whose cell is emptiest.

    A small p-value rejects the prerequisite. It is supported where BIC prefers the model with the empty cell.
    """
    states, weights, _ = support
    row_count, candidates = em.dataset.total_weight, []
    for a, b in permutations(np.flatnonzero(model.latent_levels == 2).tolist(), 2):
        proportion, independent = (
            weights @ _is_violation(states, a, b),
            weights @ (1 - states[:, a]) * (weights @ states[:, b]),
        )
        is_testable = independent * row_count >= MIN_EXPECTED_ROWS
        if is_testable and IMPOSED_PROPORTION < proportion < MAX_RELATIVE_PROPORTION * independent:
            candidates.append((proportion / independent, a, b, proportion))
    rows, fit = [], em.score(em.optimize(model, MAX_CYCLES, TOLERANCE)) if candidates else None
    for _, a, b, proportion in sorted(candidates)[:MAX_TESTS]:
        assert fit is not None
        statistic, df = _test_empty_cell(em, fit, a, b)
        # Each of the df proportions lies at its bound half of the time.
        counts = np.arange(1, df + 1)
        p_value = binom.pmf(counts, df, 0.5) @ chdtrc(counts, statistic) if statistic > 0 else 1.0
        rows.append((names[a], names[b], proportion, statistic, df, p_value, statistic < df * np.log(row_count)))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"is_supported": bool})


def _is_violation(states: Numbers, prerequisite: int, dependent: int) -> Bools:
    return states[:, dependent] > states[:, prerequisite]


def _test_empty_cell(em: StructuralEM, free: Fit, a: int, b: int) -> tuple[float, int]:
    """The statistic, and the number of the later latent's probabilities that the empty cell fixes."""
    model, forms = free.model, free.model.forms.copy()
    parent, child = sorted((a, b), key=(sort_topologically(model.dag) or []).index)
    form = forms[model.n_items + child]
    if not form[PARENTS] >> parent & 1 or form[TABULATED]:
        form[PARENTS], form[TABULATED] = form[PARENTS] | 1 << parent, 0
        free = em.score(em.refit(free, forms, MAX_CYCLES, TOLERANCE))

    def empty_cell(posterior: Posterior) -> Posterior:
        is_kept = ~_is_violation(posterior.states, a, b)
        counts = posterior.counts * is_kept if posterior.counts.size else posterior.counts
        return posterior._replace(weights=posterior.weights * is_kept, counts=counts)

    def run_e_step(other: Model, previous: Posterior | None) -> Posterior:
        return empty_cell(em.expect(other, previous))

    start = change_forms(free.model, forms, empty_cell(free.posterior), is_fitted=False)
    constrained = em.score(em.optimize(run_em(start, run_e_step, MAX_CYCLES, TOLERANCE).model, 0, TOLERANCE))
    df = count_cells(form[PARENTS], model.latent_levels) // 2 if form[DESIGN] == SATURATED else 1
    return max(2 * (free.log_likelihood - constrained.log_likelihood), 0.0), df
