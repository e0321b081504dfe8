"""A node of the fitted model as a causal mechanism of `dowhy.gcm`."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from dowhy.gcm.causal_mechanisms import ClassifierFCM, FunctionalCausalModel, StochasticModel
from dowhy.gcm.ml import create_logistic_regression_classifier
from scipy.special import ndtri, softmax

from blcm_plugin._utils.arrays import MISSING, Codes, Floats, Ints, list_members
from blcm_plugin._utils.errors import InputError
from blcm_plugin.data.column import Column
from blcm_plugin.data.dataset import EncodedDataset
from blcm_plugin.estimation.maximization import maximize
from blcm_plugin.inference.posterior import build_from_draws
from blcm_plugin.model.forms import CONTINUOUS, COVARIATES, ITEM_PARENTS
from blcm_plugin.model.model import Model
from blcm_plugin.result import FitResult

CALIBRATION_ROWS = 2000
CALIBRATION_ITERATIONS = 10


def list_parent_names(result: FitResult, model: Model, node: int) -> list[str]:
    """Sorted as text, which is the order in which gcm passes their values."""
    form, covariates = model.forms[node], result.schema.covariates
    return sorted(
        [
            *(result.latents[k] for k in model.get_parents(node)),
            *(result.items[field - 1] for field in form[ITEM_PARENTS:] if field),
            *(name for name, mask in zip(covariates.names, covariates.masks, strict=True) if form[COVARIATES] & mask),
        ]
    )


class Mechanism:
    """`gcm.fit` refits the node's coefficients to the rows that it is given, whose latents it takes as observed."""

    def __init__(self, result: FitResult, model: Model, node: int) -> None:
        self.result, self.model, self.node = result, model, node
        self.parent_names = list_parent_names(result, model, node)
        self.column = result.schema.columns[node] if node < model.n_items else None
        self.bins: BinnedValues | None = None

    def clone(self) -> Self:
        return copy(self)

    def calibrate_bins(self, states: Floats, codes: Codes, covariates: Floats | None) -> None:
        """Prepare the values within a binned item's levels, from a sample of its parents."""
        if self.column is not None and self.column.quantiles and (size := len(self.column.quantiles[0])) > 1:
            rows = slice(None, None, 1 + len(states) // CALIBRATION_ROWS)
            features = None if covariates is None else covariates[:, rows]
            probabilities = self.model.compute_distribution(self.node, states[rows], codes[:, rows], features)
            self.bins = BinnedValues(probabilities, size)

    def _encode_rows(self, names: list[str], rows: Any) -> tuple[Floats, Codes, Floats]:
        """The states, codes and covariate features of a matrix with a column for each of `names`."""
        result, rows, covariates = self.result, np.asarray(rows).reshape(len(rows), -1), self.result.schema.covariates
        states, codes = np.zeros((len(rows), len(result.latents))), np.zeros((len(result.items), len(rows)), np.uint8)
        features = np.zeros((sum(covariates.masks).bit_count(), len(rows)))
        for name, column in zip(names, rows.T, strict=False):
            values = pd.Series(column).infer_objects()
            if name in result.latents:
                states[:, result.latents.index(name)] = self._check_latent(name, values.to_numpy(float))
            elif name in result.items:
                codes[result.items.index(name)] = result.schema.columns[result.items.index(name)].encode(values)
            else:
                index = covariates.names.index(name)
                features[list_members(covariates.masks[index])] = covariates.members[index].encode(values)
        return states, codes, features

    def _check_latent(self, name: str, values: Floats) -> Floats:
        level_count = self.model.latent_levels[self.result.latents.index(name)]
        if not (is_valid := np.isin(values, range(level_count)) if level_count else np.isfinite(values)).all():
            expected = f"the levels 0 to {level_count - 1}" if level_count else "finite values"
            raise InputError(f"The latent {name} has {expected}, but was given {values[~is_valid][0]}.")
        return values

    def _fit_rows(self, parent_samples: Any, values: Any) -> None:
        result, model, node = self.result, self.model, self.node
        if self.column is not None and self.column.kind == "ignored":
            return
        rows = np.column_stack([np.asarray(part, object).reshape(len(values), -1) for part in (parent_samples, values)])
        states, codes, features = self._encode_rows([*self.parent_names, [*result.items, *result.latents][node]], rows)
        schema = result.schema
        dataset = EncodedDataset(codes, np.ones(len(states)), schema.level_counts, schema.is_unordered, features)
        posterior = build_from_draws(dataset, states[:, None])
        self.model = maximize(model, posterior, np.array([node]), np.zeros(len(model.forms), bool))[0]
        if self.bins is not None and self.column is not None:
            numbers, quantiles = rows[:, -1].astype(float), [*self.column.quantiles]
            for level in np.unique(codes[node][codes[node] != MISSING]):
                members = np.sort(numbers[codes[node] == level]).repeat(size := len(quantiles[level]))
                quantiles[level] = tuple(members.reshape(size, -1).mean(axis=1).tolist())
            self.column = replace(self.column, quantiles=tuple(quantiles))
            self.calibrate_bins(states, codes, features)

    def draw_noise_samples(self, num_samples: int) -> Floats:
        return np.random.uniform(size=(num_samples, 1))  # noqa: NPY002 (gcm seeds the global generator)

    def estimate_probabilities(self, parent_samples: Any) -> Floats:
        return self.model.compute_distribution(self.node, *self._encode_rows(self.parent_names, parent_samples))

    def evaluate(self, parent_samples: Any, noise_samples: Any) -> Any:
        """The noise is a quantile of the node's distribution."""
        response, noise = self.estimate_probabilities(parent_samples), np.asarray(noise_samples, float).ravel()
        if self.model.level_counts[self.node] == CONTINUOUS:
            return response + self.model.get_standard_deviation(self.node) * ndtri(noise)[:, None]
        levels, ranks = _invert_distribution(response, noise)
        if self.bins is not None:
            ranks = self.bins.shift_ranks(response, levels, ranks)
        return np.asarray(levels if self.column is None else self.column.decode(levels, ranks)).reshape(-1, 1)


def _invert_distribution(probabilities: Floats, quantiles: Floats) -> tuple[Ints, Floats]:
    """Each row's level at its quantile, and the quantile within that level."""
    below = probabilities.cumsum(axis=1) - probabilities
    levels = (below[:, 1:] < quantiles[:, None]).sum(axis=1)
    cells = np.arange(len(levels)), levels
    return levels, (quantiles - below[cells]) / np.maximum(probabilities[cells], 1e-300)


class BinnedValues:
    """The distribution within the bins of a numeric item, which the model does not describe.

    Parents that shift an item between bins also shift it within them, and in a long tail that holds much of their
    effect. The trend of their likelihood ratio across neighboring bins is therefore continued within each.
    """

    def __init__(self, probabilities: Floats, group_count: int) -> None:
        self.marginal = probabilities.mean(axis=0) + 1e-12
        ranks = (
            self.marginal.cumsum()[:, None]
            - self.marginal[:, None] * (np.arange(group_count)[::-1] + 0.5) / group_count
        )
        self.scores = ndtri(ranks / self.marginal.sum())  # (levels, groups)
        self.offsets, trends = np.zeros(self.scores.shape), self._compute_trends(probabilities)
        for _ in range(CALIBRATION_ITERATIONS):  # on average over the parents, a bin's groups are equally probable
            within = softmax(trends[..., None] * self.scores + self.offsets, axis=2)
            self.offsets -= np.log((probabilities[..., None] * within).sum(axis=0) + 1e-300)

    def _compute_trends(self, probabilities: Floats) -> Floats:
        return np.gradient(np.log((probabilities + 1e-12) / self.marginal), self.scores.mean(axis=1), axis=1)

    def shift_ranks(self, probabilities: Floats, levels: Ints, ranks: Floats) -> Floats:
        trends = self._compute_trends(probabilities)[np.arange(len(levels)), levels]
        within = softmax(trends[:, None] * self.scores[levels] + self.offsets[levels], axis=1)
        groups, ranks = _invert_distribution(within, ranks)
        return (groups + ranks) / within.shape[1]


class RootMechanism(Mechanism, StochasticModel):
    def fit(self, X: Any) -> None:
        self._fit_rows(np.empty((len(X), 0)), X)

    def draw_samples(self, num_samples: int) -> Any:
        return self.evaluate(np.zeros((num_samples, 1)), self.draw_noise_samples(num_samples))


class ChildMechanism(Mechanism, FunctionalCausalModel):
    def fit(self, X: Any, Y: Any) -> None:
        self._fit_rows(X, Y)


class LabeledMechanism(ChildMechanism, ClassifierFCM):
    def get_class_names(self, class_indices: Any) -> list[Any]:
        return [self.result.schema.columns[self.node].labels[index] for index in class_indices]


def build_mechanism(result: FitResult, model: Model, node: int) -> Mechanism:
    labels = result.schema.columns[node].labels if node < model.n_items else ()
    if not list_parent_names(result, model, node):
        return RootMechanism(result, model, node)
    return (LabeledMechanism if labels and isinstance(labels[0], str) else ChildMechanism)(result, model, node)


class DiscreteCovariateMechanism(FunctionalCausalModel):
    """A logistic regression on earlier covariates. gcm's own classifier mechanism returns only text labels."""

    def __init__(self, column: Column) -> None:
        self.column, self.classifier = column, create_logistic_regression_classifier()

    def clone(self) -> Self:
        return type(self)(self.column)

    def fit(self, X: Any, Y: Any) -> None:
        self.classifier.fit(X, self.column.encode(pd.Series(np.ravel(Y)).infer_objects()).astype(str))

    def draw_noise_samples(self, num_samples: int) -> Floats:
        return np.random.uniform(size=(num_samples, 1))  # noqa: NPY002 (gcm seeds the global generator)

    def evaluate(self, parent_samples: Any, noise_samples: Any) -> Any:
        probabilities = self.classifier.predict_probabilities(parent_samples)
        indices, ranks = _invert_distribution(probabilities, np.ravel(noise_samples))
        return np.asarray(self.column.decode(np.array(self.classifier.classes, int)[indices], ranks)).reshape(-1, 1)
