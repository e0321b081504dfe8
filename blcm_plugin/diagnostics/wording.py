"""The sentences of the diagnostics. Each function returns none where it has nothing to report."""

import numpy as np
import pandas as pd

from .._utils.text import format_count, format_list
from .score_tests import ALPHA

MAX_GOOD_SRMSR = 0.05
MIN_GOOD_ACCURACY = 0.8
MIN_GOOD_RELIABILITY = 0.6

MIN_BIC_DIFFERENCE = 6  # strong evidence, by Kass and Raftery (1995)


def format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def describe_latent_types(comparison: pd.DataFrame) -> list[str]:
    if len(comparison) < 2:
        return []
    rival = comparison.drop("fitted").delta_bic.idxmin()
    delta, size = comparison.delta_bic[rival], int(comparison.n_latents[rival])
    model = f"A model with {format_count(size, f'{rival} latent')}"
    evidence = f"ΔBIC = {'+' if delta >= 0 else '−'}{abs(delta):.0f} on {comparison.n_rows[rival]:,} rows"
    if abs(delta) < MIN_BIC_DIFFERENCE:
        return [f"{model} fits about as well ({evidence}), so the latents' type is undecided."]
    if delta >= 0:
        return [f"{model} fits worse ({evidence})."]
    advice = " Read the discrete latents as slices of a continuum, and do not read their graph as causal."
    if comparison.n_latents["fitted"] == 1:
        advice = " Read the latent's classes as slices of a continuum."
    return [f"{model} fits better ({evidence})." + advice * (rival == "continuous")]


def describe_pairs(pairs: pd.DataFrame, tested_count: int, untested_count: int) -> list[str]:
    sentences = []
    if len(pairs):
        names = format_list((f"{a} with {b}" for a, b in zip(pairs.item_a, pairs.item_b, strict=True)), 4)
        sentences.append(
            f"Residual dependence is significant in {len(pairs)} of {format_count(tested_count, 'item pair')}: "
            f"{names}. Consider item_edges, or dropping one item of each pair."
        )
    elif tested_count:
        sentences.append(f"Residual dependence is not significant in {format_count(tested_count, 'tested item pair')}.")
    if untested_count:
        sentences.append(f"{format_count(untested_count, 'item pair')} had too few rows in common to be tested.")
    return sentences


def describe_fit_indices(indices: pd.Series[float], item_count: int) -> list[str]:
    sentences = []
    if not np.isnan(indices.m2):
        subset = f" on {indices.m2_item_count:.0f} of {item_count} items" * int(indices.m2_item_count < item_count)
        sentences.append(
            f"M2 = {indices.m2:.1f}{subset} (df = {indices.df:.0f}, {format_p_value(indices.p_value)}); "
            f"RMSEA = {indices.rmsea:.3f}, 90% CI [{indices.rmsea_low:.3f}, {indices.rmsea_high:.3f}]."
        )
    if not np.isnan(indices.srmsr):
        side = "below" if indices.srmsr < MAX_GOOD_SRMSR else "above"
        sentences.append(f"SRMSR = {indices.srmsr:.3f}, {side} the customary limit of {MAX_GOOD_SRMSR}.")
    return sentences


def describe_item_tests(tests: pd.DataFrame, finding: str) -> list[str]:
    if not (count := int(tests.p_value.notna().sum())):
        return []
    flagged = tests[tests.p_value < ALPHA].sort_values(["p_value", "statistic"], ascending=[True, False]).index
    if not len(flagged):
        return [f"{finding} is not significant in {format_count(count, 'tested item')}."]
    return [
        f"{finding} is significant in {len(flagged)} of {format_count(count, 'tested item')}: {format_list(flagged)}."
    ]


def describe_hierarchy(hierarchy: pd.DataFrame) -> list[str]:
    pairs = [
        f"{row.dependent} requires {row.prerequisite} (exceptions {row.proportion:.3f}, {format_p_value(row.p_value)})"
        for row in hierarchy[hierarchy.is_supported].itertuples()
    ]
    return [f"BIC favors a hierarchy in which {format_list(pairs)}. Fit it with prerequisites."] if pairs else []


def describe_measurement(accuracy: pd.Series[float], reliability: pd.Series[float]) -> list[str]:
    measures = {
        f"Classification accuracy is below {MIN_GOOD_ACCURACY}": accuracy < MIN_GOOD_ACCURACY,
        f"Reliability is below {MIN_GOOD_RELIABILITY}": reliability.drop(accuracy.index) < MIN_GOOD_RELIABILITY,
    }
    return [f"{text} for {format_list(is_low.index[is_low])}." for text, is_low in measures.items() if is_low.any()]


def describe_rank_test(
    p_values: pd.Series[float], at_least: int, sides: tuple[list[str], list[str]], row_count: int
) -> str:
    tests = "; ".join(f"k = {k}: {format_p_value(p_value)}" for k, p_value in p_values.items())
    return (
        f"The rank test finds at least {format_count(at_least, 'latent')}, from {row_count} complete rows of "
        f"({format_list(sides[0])}) against ({format_list(sides[1])}).\nTests that k latents suffice: {tests}."
    )
