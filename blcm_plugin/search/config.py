"""The search's tuning constants and operators. `benchmarks/ablation.py` measures the effect of each."""

from dataclasses import dataclass

import numpy as np

from ..inference.dispatch import Precision

SEARCH_PRECISION = Precision(max_work=1 << 25, point_count=12_000, min_draws=1, max_draws=8, dtype=np.float32)
FINAL_PRECISION = Precision(max_work=1 << 28, point_count=20_000, min_draws=4, max_draws=64, dtype=np.float32)
SCORING_PRECISION = Precision(max_work=1 << 31, point_count=0, min_draws=4, max_draws=4, dtype=np.float32)


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """Scores are in units of log-likelihood, and work in multiplications. No clock is read."""

    # Rows
    search_rows: int = 8000  # the global search sees a sample of this size
    moment_rows: int = 100_000  # and the linear factor model one of this size
    residual_rows: int = 5000  # and the score tests that nominate edges
    reliability_rows: int = 2000
    sampled_points: int = 6000  # draws on which forms without a count table are compared

    # Convergence: the gain of a cycle of EM, and the rounds of changes
    search_tolerance: float = 0.1
    type_tolerance: float = 2.0  # of a first fit with continuous latents
    continuous_tolerance: float = 0.05  # and of the last
    final_tolerance: float = 0.005  # of the last fit of discrete latents
    tolerance_per_coefficient: float = 0.002  # a minimum for slow E-steps: a sixteenth of each standard error
    max_structural_rounds: int = 12
    max_refinement_rounds: int = 14
    max_edge_rounds: int = 8
    max_gaussian_rounds: int = 6

    # E-steps
    search_precision: Precision = SEARCH_PRECISION
    final_precision: Precision = FINAL_PRECISION
    scoring_precision: Precision = SCORING_PRECISION
    max_row_variance: float = 0.01  # of a row's estimated log-likelihood; above it, the draws are increased

    # The global search for binary latents
    latent_count_grid: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50)
    operators: tuple[str, ...] = ("rename", "filter", "drop", "add", "replace", "restart", "conjunctive")
    confirming_operators: tuple[str, ...] = ("rename", "filter", "drop")  # suffice where two costly starts agree
    min_score_improvement: float = 2.0  # a smaller gain is the same optimum
    same_optimum_tolerance: float = 8.0  # two runs this close differ only in close calls
    candidate_tolerance: float = 20.0  # another K this close is still a candidate
    min_relative_strength: float = 0.15  # of the median latent; a weaker one is tried for removal
    min_gate_fraction: float = 0.15  # of the items; more gates indicate conjunctive items
    min_agreeing_fraction: float = 0.25  # of the independent starts, for the search to stop early
    max_work: float = 8e8  # of the optional runs
    cheap_work: float = 2e6  # a run that takes less is not worth saving
    max_runs_without_improvement: int = 120  # where another K is close or items are gates
    max_brief_runs_without_improvement: int = 12  # elsewhere
    max_sparse_restarts: int = 32  # with a given gamma, on fewer rows for each parameter than:
    min_rows_per_parameter: float = 10.0
    max_dense_latents: int = 7  # for a warm-up whose tables have 2**K cells

    # Latent types
    min_continuity: float = 3.0  # z-score of a binary latent's residual variation, to try it as continuous
    min_screened_cells: int = 6000  # on fewer, that test has no power, and continuous latents are always fitted
    clear_continuity: float = 8.0  # and to do so before any search for binary latents
    max_binary_deficit: float = 0.04  # of the gain over independence; further behind, binary latents are given up
    mixed_type_penalty: float = 2.0  # in parameters, for each latent whose type differs from the majority
    min_relative_continuity: float = 0.2  # of the highest z-score; a continuous latent inflates its neighbors'
    max_deficit_per_latent: float = 0.4  # of what the average latent explains; beyond, no binary ones can catch up
    min_deficit_reduction: float = 0.35  # that each larger K must bring, for the probe of binary latents to go on
    min_slice_similarity: float = 0.6  # the cosine between two latents' effects on the items
    marker_fraction: float = 0.7  # of an item's squared loadings
    min_markers: int = 2

    # Categorical latents
    categorical_start_count: int = 4
    min_level_fraction: float = 0.02  # of the rows; a rarer joint state is no level
    min_overlap: float = 0.7  # of the smaller latent's children that the other has too, for a merge to be tried
    min_empty_fraction: float = 3 / 8  # of the joint states of three binary latents, likewise
    max_merge_trials: int = 3
    unidentified_bonus: float = 0.5  # parameters for each child of binary latents that are not identifiable
    max_leading_fraction: float = 0.9  # of the variance between levels; above it, they are slices of one continuum

    # Edges from observed parents
    nomination_fraction: float = 0.6  # of an edge's penalty; the latents absorb a part of the dependence
    min_relative_evidence: float = 0.5  # of the strongest direct effect, which distorts the tests of the others
    min_direction_evidence: float = 10.0  # in log-likelihood of the completed data

    # Refinement
    max_finalists: int = 3
    max_round_refits: int = 40
    max_refit_work: int = 1 << 29
    max_rebuild_work: int = 1 << 23  # up to which the latent graph is also rebuilt from no edges
    refit_tolerance: float = 3.0  # a rival graph this close is refitted
    revision_penalty: float = 2.2  # prior odds of nine to one that a given entry of gamma is right
    monotone_tolerance: float = 1.0  # for each item: a free fit gains about this much by bending noise the wrong way
