"""The adapters' public functions, which import the heavy libraries on use."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from blcm_plugin.effects.api import estimate_effect
from blcm_plugin.estimator.discovery import BLCMDiscovery
from blcm_plugin.result import FittedEstimator, get_fit_result

# DoWhy 0.14 declares Python < 3.14, and its dependency cvxpy, which the adapters do not use, cannot be
# installed on 3.15. SymPy and mpmath are the only others that are not already our own dependencies.
DOWHY_INSTALL_COMMAND = (
    "python -m pip install --no-deps --ignore-requires-python dowhy==0.14 sympy==1.14.0 mpmath==1.3.0"
)


def _require_dowhy() -> None:
    if find_spec("dowhy") is None:
        raise ImportError(
            "to_dowhy and to_gcm require DoWhy, which is not installed; estimate_effect works without it. "
            f"Install it with:\n{DOWHY_INSTALL_COMMAND}",
            name="dowhy",
        )


def to_dowhy(
    estimator: FittedEstimator,
    data: Any,
    treatment: str,
    outcome: str,
    covariates: Sequence[str] = (),
    order: Sequence[Any] | None = None,
    *,
    outcome_value: Any = None,
    column_types: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    clusters: Any = None,
    strata: Any = None,
) -> Any:
    """A `dowhy.CausalModel` for a query of `estimate_effect`, which has the same parameters.

    Every backdoor or mediation method of the model gives the estimate that is corrected for measurement error.
    `order` is needed where an undirected edge bears on the query. `data` is not changed.
    """
    _require_dowhy()
    from .causal_model import build_causal_model

    options = {"outcome_value": outcome_value, "column_types": column_types}
    design = {"sample_weight": sample_weight, "clusters": clusters, "strata": strata}
    effect = estimate_effect(estimator, data, treatment, outcome, covariates, order, **options, **design)
    return build_causal_model(estimator, data, effect, order, options)


def to_gcm(estimator: BLCMDiscovery, order: Sequence[Any] | None = None) -> Any:
    """A `dowhy.gcm.StructuralCausalModel` over the covariates, latents and items, ready to sample from.

    `order` lists latents and covariates, causes first, and must settle every undirected or doubtful edge.
    """
    _require_dowhy()
    from .gcm import build_gcm

    return build_gcm(get_fit_result(estimator), estimator.tail_model_, order)


def register_independence_test() -> str:
    """Register our test with causal-learn, and return its name for `pc` and `fci`.

    Their data matrix must begin with one column for each latent, from `estimator.transform` or, as a categorical
    latent needs, `estimator.predict`; any further numeric columns follow. Pass them `estimator=` and `items=`, the
    table of the same rows, and any `sample_weight=`, `clusters=` and `strata=`.
    """
    from causallearn.utils.cit import register_ci_test

    from .independence import TEST_NAME, LatentIndependenceTest

    register_ci_test(TEST_NAME, LatentIndependenceTest)
    return TEST_NAME
