"""Refit the binned items so that their means follow their parents, for interventions on them.

The search keeps the lowest rank that describes a dependence, and under discrete parents its basis is polynomials of
the mid-rank. Both flatten the tails, which decide a skewed mean.
"""

from collections.abc import Iterable

import numpy as np

from .._utils.arrays import Floats
from ..data.dataset import NORMAL_SCORE, EncodedDataset
from ..data.schema import Schema
from ..estimation.maximization import change_forms, maximize
from ..inference.dispatch import Precision, compute_posterior
from ..model.forms import MAX_RANK, PARENTS, RANK
from ..model.model import Model
from ..model.sampling import create_generator

MAX_ROWS = 100_000
PRECISION = Precision(1 << 27, 16_000, 2, 16)


def list_binned_items(model: Model, schema: Schema) -> list[int]:
    """Return the count and continuous items that have a latent parent, and with them the children of items.

    A child's term is its parent's score, which `build_tail_scores` may change.
    """
    columns = enumerate(schema.columns)
    binned = {j for j, column in columns if column.kind in ("count", "continuous") and model.forms[j, PARENTS]}
    return sorted(binned and binned | {child for _, child in model.item_edges})


def build_tail_scores(model: Model, items: Iterable[int]) -> Floats:
    """Return the model's scores, with the polynomials of the normal score as the basis of `items` in every design."""
    changed = model._replace(scores=model.scores.copy())
    for scores in map(changed.get_scores, items):
        scores[:, :NORMAL_SCORE] = scores[:, NORMAL_SCORE:]
    return changed.scores


def refit_tails(model: Model, schema: Schema, dataset: EncodedDataset) -> Model:
    """Return `model` with each binned item refitted at the highest rank, on `build_tail_scores`."""
    if not (items := list_binned_items(model, schema)):
        return model
    forms = model.forms.copy()
    forms[items, RANK] = np.clip(schema.level_counts[items] - 1, None, np.maximum(forms[items, RANK], MAX_RANK))
    posterior = compute_posterior(model, dataset.subsample_rows(MAX_ROWS, create_generator(9)), PRECISION)
    model = change_forms(model, forms, posterior, refit_all=False)._replace(scores=build_tail_scores(model, items))
    return maximize(model, posterior, np.array(items), np.zeros(len(forms), bool))[0]
