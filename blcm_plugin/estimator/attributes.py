"""The attributes of a fitted estimator, all derived from its `FitResult`."""

from typing import Any

import numpy as np
import pandas as pd

from .. import edge_tables
from .._utils.arrays import Floats, Ints, compute_paper_order
from .._utils.errors import UndefinedAttributeError
from ..data.limits import MAX_JOINT_LATENTS
from ..identifiability.certificate import Certificate
from ..model.model import Model
from ..model.sampling import compute_prior
from ..result import FitResult, get_fit_result
from ..uncertainty.quantities import IMPOSED_PROPORTION, compute_latent_correlations


class FittedAttributes:
    _result: FitResult

    @property
    def result_(self) -> FitResult:
        """The whole fit as one immutable value, from which the other attributes derive."""
        return self._result

    @result_.setter
    def result_(self, result: FitResult) -> None:
        if not hasattr(self, "_result") or result.model is not self._result.model:
            self.tail_model_ = result.model  # until `refit_tails` replaces it
        self._result, found = result, result.discovery
        self.n_features_in_, self.n_latents_ = len(result.schema.input_names), found.model.n_latents
        self.gamma_, self.lambda_ = found.model.gamma, found.cpdag.copy()
        self.latent_types_ = found.model.latent_types
        self.scores_, self.converged_ = dict(found.scores), found.converged
        self.n_starts_, self.n_best_starts_ = found.n_starts, found.n_best_starts
        self.item_types_ = {
            column.name: list(column.labels) if column.kind == "ordered" and column.labels else column.kind
            for column in result.schema.columns
        }

    def _get_joint_order(self, attribute: str) -> Ints:
        levels = self.model_.latent_levels
        if not self.model_.is_discrete:
            raise UndefinedAttributeError(
                f"{attribute} is defined for discrete latents, but latent_types_ is {self.latent_types_}. "
                "Use transform and posterior_std, or fit with latent_types='binary'.",
                "latent_types",
            )
        if np.log2(levels).sum() > MAX_JOINT_LATENTS:
            raise UndefinedAttributeError(
                f"{attribute} has an entry for each joint state, and the limit is that of {MAX_JOINT_LATENTS} "
                "latents that are binary. Use prevalence_, transform or sample."
            )
        return compute_paper_order(levels)

    @property
    def model_(self) -> Model:
        """The fitted nodes and coefficients, as the library holds them."""
        return get_fit_result(self).model

    @property
    def n_parameters_(self) -> int:
        """The free parameters that `bic` counts."""
        return get_fit_result(self).parameter_count

    @property
    def pi_(self) -> Floats:
        """P(H = h) of discrete latents. For binary ones, `reshape((2,) * K)` puts latent k on axis k."""
        order = self._get_joint_order("pi_")
        prior = compute_prior(self.model_, self.result_.covariate_sample)[order]
        return prior * (prior > IMPOSED_PROPORTION)

    @property
    def prevalence_(self) -> Floats:
        """P(latent k = 1), of shape (n_latents,); NaN for a latent that is not binary."""
        if get_fit_result(self).latents and "binary" not in self.latent_types_:
            raise UndefinedAttributeError(
                f"prevalence_ is defined for binary latents, but latent_types_ is {self.latent_types_}. "
                "Use estimate_parameters, or fit with latent_types='binary'.",
                "latent_types",
            )
        return self.result_.prevalence.copy()

    @property
    def reliability_(self) -> Floats:
        """The fraction of each latent's variance that its posterior mean has, on rows drawn from the model."""
        return get_fit_result(self).reliabilities.copy()

    @property
    def latent_correlation_(self) -> Floats:
        """(K, K): the correlations that the model implies; NaN for a categorical latent, whose levels have no order."""
        return compute_latent_correlations(get_fit_result(self))

    @property
    def lambda_confidence_(self) -> Floats:
        """(K, K): the probability that two latents are adjacent; NaN if that is imposed or not identified."""
        return get_fit_result(self).confidence[0].copy()

    @property
    def arrow_confidence_(self) -> Floats:
        """(K, K): the probability that the latent DAG has a → b; 0 for an undirected edge; NaN likewise."""
        return get_fit_result(self).confidence[1].copy()

    @property
    def gamma_strength_(self) -> Floats:
        """Shaped like `gamma_`: the total variation distance by which the latent moves the item.

        The latent goes from 0 to 1 if it is binary, and from -1 to 1 if it is continuous.
        """
        return get_fit_result(self).edges.strength[: self.model_.n_items].copy()

    @property
    def gamma_sign_(self) -> Ints:
        """Shaped like `gamma_`: 1 if the item increases, -1 if it decreases, 0 if it changes in another way."""
        return get_fit_result(self).signs[: self.model_.n_items].copy()

    @property
    def gamma_edges_(self) -> pd.DataFrame:
        """A row for each edge of Γ: latent, item, strength, sign and the item's form."""
        return edge_tables.list_gamma_edges(get_fit_result(self))

    @property
    def lambda_edges_(self) -> pd.DataFrame:
        """A row for each edge of Λ: strength, sign, confidence, and whether it is identified or imposed."""
        return edge_tables.list_lambda_edges(get_fit_result(self))

    @property
    def item_edges_(self) -> pd.DataFrame:
        """A row for each edge between items. `fitted` is false for one that is only reported."""
        return edge_tables.list_item_edges(get_fit_result(self))

    @property
    def covariate_edges_(self) -> pd.DataFrame:
        """A row for each edge from a covariate: to a latent, or directly to an item (DIF)."""
        return edge_tables.list_covariate_edges(get_fit_result(self))

    @property
    def response_styles_(self) -> dict[str, str]:
        """The latents that are response styles: "acquiescence" or "extreme responding", by name."""
        return {self.result_.latents[k]: style for k, style in get_fit_result(self).styles.items()}

    @property
    def revisions_(self) -> pd.DataFrame:
        """With `revise=True`, each change to gamma and its gain in penalized log-likelihood."""
        return edge_tables.list_revisions(get_fit_result(self))

    @property
    def identifiability_(self) -> Certificate:
        """What theory says about `gamma_`, and where the fit violates its assumptions."""
        return get_fit_result(self).certificate

    @property
    def lambda_graph_(self) -> Any:
        """The latents' CPDAG as a causal-learn `GeneralGraph`."""
        return edge_tables.build_lambda_graph(get_fit_result(self))

    @property
    def gamma_graph_(self) -> Any:
        """The arrows from latents to items, as a `GeneralGraph`."""
        return edge_tables.build_gamma_graph(get_fit_result(self))

    @property
    def graph_(self) -> Any:
        """Every edge in one `GeneralGraph`: latents, then items, then covariates."""
        return edge_tables.build_full_graph(get_fit_result(self))
