"""The scikit-learn estimator: input validation, then delegation."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, DensityMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data
from tqdm import tqdm

from .._utils.arrays import Floats, Numbers
from .._utils.errors import DataWarning, InputError
from .._utils.parallel import use_workers
from ..data.dataset import EncodedDataset
from ..data.declarations import resolve_item_types
from ..data.frames import as_frame, fill_masked, is_frame
from ..data.gamma import build_default_names
from ..data.rows import find_non_respondent_rows
from ..data.table import check_size, read_table, suppress_data_warnings
from ..data.weights import check_weights, scale_weights
from ..graphs.export import read_knowledge_matrices
from ..inference import queries
from ..model.sampling import draw_codes, draw_states
from ..result import FitResult, compute_checksum, get_fit_result
from ..search.discovery import discover
from ..search.settings import MIN_CHILDREN
from ..uncertainty.design_effect import estimate_design_effect
from ..uncertainty.survey import read_design
from .attributes import FittedAttributes
from .parameters import build_settings, check_choices, draw_seed
from .tails import refit_tails


class BLCMDiscovery(FittedAttributes, TransformerMixin, DensityMixin, BaseEstimator):
    """Find the latents behind a table, the items that they cause, and their causal graph.

    Parameters
    ----------
    n_latents : "auto", int, range or (fewest, most), default="auto"
        The number of latents K, or the values to choose it from.
    latent_types : "auto", "binary", "continuous", "categorical", int, list or dict, default="auto"
        For all latents, for each in order, or by name. An integer is a number of levels. "auto" chooses
        from the data; with `gamma`, `monotone`, `item_model` or `latent_model` it means binary.
    item_edges : "auto", False or list of (source, target), default="auto"
        Direct dependence between items. "auto" learns it, or with `gamma` only reports it.
    covariates : list of column names, optional
        Columns that precede the latents, such as a treatment or age. They are not items.
    gamma : array or frame of shape (n_items, n_latents), optional
        The known item graph (Q-matrix): 1, 0, or NaN for "learn it". A frame's index names the
        items and its columns name the latents.
    revise : bool, default=False
        Treat `gamma` as a starting point, and list the changes in `revisions_`.
    item_model : str, list or dict, default="auto"
        How an item's discrete parents combine: "saturated" or "gdina", "main_effects", "dina", "dino" or
        "acdm", for all items or for each. "auto" chooses among them for each item.
    prerequisites : list of (a, b), optional
        Names of binary latents such that b is 1 only where a is.
    latent_model : {"auto", "saturated"}, default="auto"
        "auto" learns the latent graph. "saturated" leaves the 2**K proportions free, so that
        `lambda_` is complete and undirected.
    monotone : bool, default=False
        Require all of an item's parents to shift it in the same direction (the paper's condition 5).
    background_knowledge : causallearn BackgroundKnowledge, optional
        Forbidden edges, required edges and tiers among the latents.
    item_types : str, list or dict, optional
        Overrides the guessed types: "binary", "ordered", "unordered", "count", "continuous",
        "ignored", or a column's labels from lowest to highest. The dict key "*" is every other column.
    missing_values : value, list or dict, optional
        Further values that mean "missing": for all columns, or by column name with "*" for all.
    weight_type : {"auto", "frequency", "survey"}, default="auto"
        Frequency weights count identical rows. Survey weights are relative, on any scale. "auto"
        reads whole numbers as frequencies only in a table of distinct patterns and their counts.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Workers; by default every available core. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_latents_ : int
    gamma_ : ndarray of shape (n_items, n_latents)
        [j, k] = 1 means that latent k causes item j. Rows are *children*.
    lambda_ : ndarray of shape (n_latents, n_latents)
        The CPDAG: [a, b] = 1 means a → b, and an undirected edge sets both entries. Rows are *parents*.
    latent_types_ : list of str
        "binary", "continuous" or "categorical" for each latent.
    scores_ : dict
        The best penalized log-likelihood for each K tried; higher is better.
    n_starts_, n_best_starts_ : int
        The independent starts with the chosen K, and how many of them reached the best score, or its Γ.
    converged_ : bool
    item_types_ : dict
        How each column was read. It can be passed as `item_types`.

    Further properties give the graphs, the edges' strengths and the certificate.
    """

    def __init__(
        self,
        n_latents: Any = "auto",
        *,
        latent_types: Any = "auto",
        item_edges: Any = "auto",
        covariates: Any = None,
        gamma: Any = None,
        revise: bool = False,
        item_model: Any = "auto",
        prerequisites: Any = None,
        latent_model: str = "auto",
        monotone: bool = False,
        background_knowledge: Any = None,
        item_types: Any = None,
        missing_values: Any = None,
        weight_type: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_latents = n_latents
        self.latent_types = latent_types
        self.item_edges = item_edges
        self.covariates = covariates
        self.gamma = gamma
        self.revise = revise
        self.item_model = item_model
        self.prerequisites = prerequisites
        self.latent_model = latent_model
        self.monotone = monotone
        self.background_knowledge = background_knowledge
        self.item_types = item_types
        self.missing_values = missing_values
        self.weight_type = weight_type
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_result")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, clusters: Any = None, strata: Any = None) -> Self:
        """Learn K, Γ and Λ from an array, or a pandas or polars frame, of shape (n_rows, n_columns).

        `clusters` and `strata` are labels of the rows, or the name of a column of `X` that is then no item.
        Dependence within clusters lowers the effective sample size, so that it does not pass as structure.
        """
        parameters = self.get_params(deep=False)
        check_choices(parameters)
        seed, validator = draw_seed(self.random_state), BLCMDiscovery()  # a failed fit leaves the previous one intact
        frame = validator._validate_table(X, reset=True)
        check_size(*frame.shape)
        given = check_weights(sample_weight, len(frame))
        is_weighted, is_used = bool((given != 1).any()), (given > 0) & ~find_non_respondent_rows(frame)
        used = frame if is_used.all() else frame[is_used]
        weights, weight_type = scale_weights(check_weights(given[is_used], len(used)), self.weight_type, used)
        design = read_design(frame, given * is_used, clusters, strata).select_rows(is_used)
        labels = {"clusters": clusters, "strata": strata}
        survey_labels = {
            key: value if isinstance(value, str) else None for key, value in labels.items() if value is not None
        }
        item_types = resolve_item_types(self.item_types, list(frame.columns))
        item_types |= dict.fromkeys(filter(None, survey_labels.values()), "ignored")

        with use_workers(self.n_jobs), tqdm(desc="Searching", unit=" runs", disable=not self.verbose) as bar:
            schema, table = read_table(used, weights, item_types, self.missing_values, self.covariates)
            settings, names = build_settings(parameters, schema)

            def get_knowledge(n_latents: int) -> Any:
                return read_knowledge_matrices(self.background_knowledge, names or build_default_names(n_latents))

            def report_progress(n_latents: int) -> None:
                bar.set_postfix_str(f"K = {n_latents}", refresh=False)
                bar.update()

            design_effect = estimate_design_effect(table, design) if survey_labels else 1.0
            table, rng = replace(table, weights=weights / design_effect), np.random.default_rng(seed)
            found = discover(table, settings, rng, self.background_knowledge and get_knowledge, report_progress)
            tail_model = refit_tails(found.model, schema, table)

        fitted_weights = {}
        if is_weighted or used is not frame:
            # Rows that were not fitted may hold values that cannot be encoded.
            with suppress_data_warnings(), suppress(InputError):
                fitted_weights[compute_checksum(table if used is frame else schema.encode(frame))] = given * is_used
        self.result_ = FitResult(
            schema,
            settings,
            found,
            names or build_default_names(found.model.n_latents),
            table.total_weight,
            seed,
            weight_type if is_weighted else None,
            fitted_weights,
            weight_type if is_weighted else self.weight_type,
            len(used),
            survey_labels,
            design_effect,
        )
        self.tail_model_ = tail_model
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(validator, "feature_names_in_"):
            self.feature_names_in_: NDArray[np.object_] = validator.feature_names_in_
        self._warn_about_result()
        return self

    def _warn_about_result(self) -> None:
        if self.n_latents_ == 0 and self.n_latents != 0:
            exception = " but for item_edges_" * bool(self.model_.item_edges)
            message = (
                f"No latent was found: {self.result_.schema.describe_independence()}{exception}, "
                "so transform returns no columns. Set n_latents to require some."
            )
            warnings.warn(DataWarning(message, "n_latents"), stacklevel=3)
        min_children = np.where(self.model_.latent_levels > 0, MIN_CHILDREN, MIN_CHILDREN - 1)
        if undermeasured := np.array(self.result_.latents)[self.gamma_.sum(axis=0) < min_children].tolist():
            message = (
                f"{', '.join(undermeasured)}: too few items measure this latent; a discrete one needs three, "
                "and a continuous one two. "
                "Check the identifiability certificate; add items or lower n_latents."
            )
            warnings.warn(DataWarning(message, "n_latents"), stacklevel=3)
        if not self.converged_:
            warnings.warn(
                "EM did not converge. The likelihood may be flat; check the identifiability certificate.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _validate_table(self, X: Any, reset: bool) -> pd.DataFrame:
        if isinstance(X, str | os.PathLike):
            raise InputError(
                f"X={os.fspath(X)!r} is a path; expected a data frame or an array. "
                "Read the file first, such as with pandas.read_csv, or use the blcm command.",
                "X",
            )
        if not is_frame(X):
            X = fill_masked(X)
            array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            return as_frame(np.array(X, object) if array.dtype.kind == "U" else array)  # keep numbers and NaN
        frame = as_frame(X)
        if not reset and (names := frame.columns.tolist()) != (fitted := self.result_.schema.input_names):
            for name, expected in zip(names, fitted, strict=False):
                if name != expected and set(names) == set(fitted) and hasattr(self, "feature_names_in_"):
                    raise InputError(
                        "The feature names should match those that were passed during fit.\n"
                        "Feature names must be in the same order as they were in fit.\n"
                        f"Column {name!r} stands where {expected!r} did; pass X[est.feature_names_in_]."
                    )
        named = any(isinstance(name, str) for name in X.columns)
        validate_data(self, frame if named else X, reset=reset, skip_check_array=True)
        return frame

    def _encode_table(self, X: Any) -> EncodedDataset:
        schema = get_fit_result(self).schema
        frame = self._validate_table(X, reset=False)
        by_position = not is_frame(X) or not {*schema.names} & {*frame.columns}
        return schema.encode(frame.set_axis(schema.input_names, axis=1) if by_position else frame)

    def _run_inference(self, compute: Any, X: Any) -> Any:
        table = X if isinstance(X, EncodedDataset) else self._encode_table(X)
        if table.n_rows < 1000:  # too few to repay starting threads
            return compute(self.model_, table)
        with use_workers(self.n_jobs):
            return compute(self.model_, table)

    def transform(self, X: Any) -> Floats:
        """Posterior means, with the columns of `get_feature_names_out`.

        That is P(latent = 1 | row) for a binary latent, and a probability for each level of a categorical one.
        """
        return self._run_inference(queries.compute_means, X)

    def posterior_std(self, X: Any) -> Floats:
        """The posterior standard deviations, shaped like `transform`."""
        return np.sqrt(self._run_inference(queries.compute_moments, X)[1])

    def predict(self, X: Any) -> Numbers:
        """(n_rows, n_latents): the most probable *joint* state; for a continuous latent, its posterior mean."""
        return self._run_inference(queries.compute_modes, X)

    def joint_posterior(self, X: Any) -> Floats:
        """P(all latents | row) of discrete latents, with a column for each entry of `pi_`."""
        order = self._get_joint_order("joint_posterior")
        return self._run_inference(queries.compute_joint, X)[:, order]

    def score_samples(self, X: Any) -> Floats:
        """The log-probability of each encoded row, given its covariates. Continuous items count by their bin."""
        return self._run_inference(queries.compute_log_likelihoods, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted mean of `score_samples`. The fitted rows have their fitted weights by default."""
        table = self._encode_table(X)
        weights = self.result_.get_weights(table, sample_weight, required=False)
        return float(np.average(self._run_inference(queries.compute_log_likelihoods, table), weights=weights))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """-2 log-likelihood + parameters × log(n), where n is the weights' total. Lower is better.

        The weights are those that `summary` uses.
        """
        table = self._encode_table(X)
        weights = self.result_.get_weights(table, sample_weight, required=True)
        weights, _ = scale_weights(weights, self.result_.weight_type, as_frame(X))
        log_probs = self._run_inference(queries.compute_log_likelihoods, table)
        return float(-2 * log_probs @ weights + self.n_parameters_ * np.log(weights.sum()))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, Numbers]:
        """Draw rows in the items' own units and labels, and the (n_samples, n_latents) states behind them."""
        schema = get_fit_result(self).schema
        if not isinstance(n_samples, int | np.integer) or n_samples < 1:
            raise InputError(f"n_samples must be a whole number from 1, not {n_samples!r}.", "n_samples")
        rng = np.random.default_rng(draw_seed(self.random_state if random_state is None else random_state))
        covariates = schema.covariates.draw(n_samples, rng)
        features = schema.covariates.encode(covariates)
        states = draw_states(self.model_, n_samples, rng, features)
        codes = draw_codes(self.model_, states, rng, features).astype(np.int64)
        items = {column.name: column.decode(codes[j], rng.random(n_samples)) for j, column in enumerate(schema.columns)}
        frame = pd.DataFrame(items).join(covariates)[schema.input_names]
        return (frame if hasattr(self, "feature_names_in_") else frame.to_numpy()), states

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The latents' names: H1 to HK, unless gamma or `rename_latents` gave others.

        A categorical latent has a name for each level, such as "H2=0".
        """
        names = np.array(get_fit_result(self).output_names, object)
        if input_features is not None:
            if not np.array_equal(getattr(self, "feature_names_in_", input_features), input_features):
                raise InputError("input_features is not equal to feature_names_in_", "input_features")
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to number of features ({self.n_features_in_}).",
                    "input_features",
                )
        return names

    def rename_latents(self, names: Mapping[str, str] | Sequence[str]) -> Self:
        """Name the latents in every output, by a list or by {old: new}. A new fit forgets the names."""
        old = get_fit_result(self).latents
        if isinstance(names, Mapping):
            if unknown := [name for name in names if name not in old]:
                raise InputError(f"There is no latent called {unknown[0]!r}. The latents are {old}.")
            names = [names.get(name, name) for name in old]
        new = [str(name) for name in names]
        if isinstance(names, str) or len(set(new)) != len(old) or len(new) != len(old):
            raise InputError(f"The {len(old)} latents need {len(old)} different names, not {names!r}.")
        self.result_ = replace(self.result_, latents=new)
        return self

    def summary(self, X: Any = None, sample_weight: Any = None) -> str:
        """The results as text. Given the table, it includes the fit diagnostics."""
        from ..diagnostics.diagnosis import diagnose
        from ..report.summary import build_summary

        return build_summary(get_fit_result(self), None if X is None else diagnose(self, X, sample_weight))
