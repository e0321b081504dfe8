"""Conditional independence among latents and further columns, allowing for measurement error."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from .._utils.arrays import Floats
from .._utils.parallel import use_workers
from ..data.dataset import EncodedDataset
from ..result import FitResult
from ..uncertainty.survey import SurveyDesign
from .completion import check_size, complete_data
from .quantities import Quantity, compute_average
from .regression import fit_regression
from .terms import ROWS_PER_FEATURE, Factor, select_terms
from .variables import build_numeric_variable, list_latent_variables


class IndependenceTest:
    """Variables 0 to K - 1 are the latents, and the rest are the (N, C) `columns`.

    It is a Wald test of the covariances of two variables' residuals on the conditioning set, in the completed data.
    A categorical latent has a residual for each level but the first.
    """

    def __init__(
        self, result: FitResult, dataset: EncodedDataset, design: SurveyDesign, columns: Floats, n_jobs: int | None
    ) -> None:
        check_size(result.model, dataset.n_rows)
        is_kept, self.n_jobs = dataset.weights > 0, n_jobs
        prefix = "column " + "".join(result.latents)  # distinct from every latent's name
        observed = [build_numeric_variable(f"{prefix}{i}", values) for i, values in enumerate(columns[is_kept].T)]
        self.variables = [*list_latent_variables(result), *observed]
        with use_workers(n_jobs):
            self.data = complete_data(result, dataset.select_rows(is_kept), design.select_rows(is_kept), observed)

    def _compute_residuals(self, index: int, given: Sequence[int]) -> list[Quantity]:
        data, variable = self.data, self.variables[index]
        terms = select_terms([self.variables[i] for i in given], None, (), data.dataset.total_weight / ROWS_PER_FEATURE)
        targets = map(Quantity, Factor(variable).expand_values(variable.get_values(data.states)))
        return [target - fit_regression(data, terms, target, False).predict_means() for target in targets]

    def compute_p_value(self, first: int, second: int, given: Sequence[int]) -> float:
        """1 if the likelihood does not determine the covariances."""
        data = self.data
        with use_workers(self.n_jobs):
            left, right = self._compute_residuals(first, given), self._compute_residuals(second, given)
            covariances = [compute_average(a * b, data.weights) for a in left for b in right]
            influence = data.compute_influence(covariances)
        if np.isnan(influence).any():
            return 1.0
        values = np.array([covariance.value for covariance in covariances])
        statistic = values @ np.linalg.pinv(data.design.compute_covariance(influence)) @ values
        return float(fdtrc(len(values), min(data.design.degrees_of_freedom, 1e9), statistic / len(values)))
