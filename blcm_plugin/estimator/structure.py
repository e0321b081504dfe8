"""Parse the parameters that fix a part of the structure: latent types, item models, item edges and prerequisites."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._utils.arrays import build_mask
from .._utils.errors import InputError
from ..data.frames import find_name
from ..data.gamma import build_default_names
from ..data.schema import Schema
from ..graphs.cpdag import sort_topologically
from ..linear.selection import MAX_ITEM_PARENTS, can_add_item_edge
from ..model.forms import CONTINUOUS
from ..search.categorical import MAX_LEVELS
from ..search.settings import ANY_CATEGORICAL, ANY_TYPE, ITEM_DESIGNS

TYPE_CODES = {"auto": ANY_TYPE, "binary": 2, "continuous": CONTINUOUS, "categorical": ANY_CATEGORICAL}


def is_listed(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray | pd.Series)


def _list_binary_options(parameters: dict[str, Any]) -> list[str]:
    """The options in use that only binary latents have."""
    is_used = {
        "monotone": parameters["monotone"],
        "revise": parameters["revise"],
        "item_model": str(parameters["item_model"]) not in ("auto", "main_effects"),
        "prerequisites": parameters["prerequisites"] is not None and len(parameters["prerequisites"]) > 0,
    }
    return [name for name, flag in is_used.items() if flag]


def _parse_type(value: Any, default: int) -> int:
    if isinstance(value, str) and value in TYPE_CODES:
        return default if value == "auto" else TYPE_CODES[value]
    if isinstance(value, Integral) and 2 <= int(value) <= MAX_LEVELS:
        return int(value)
    raise InputError(
        f"latent_types contains {value!r}; expected one of {tuple(TYPE_CODES)}, "
        f"or a number of levels from 2 to {MAX_LEVELS}.",
        "latent_types",
    )


def parse_latent_types(parameters: dict[str, Any], allowed: range, names: list[str] | None) -> int | tuple[int, ...]:
    """As `Settings.latent_types`. With gamma or an option of the binary model, "auto" is binary."""
    value, binary_options = parameters["latent_types"], _list_binary_options(parameters)
    is_binary_default = (
        names or binary_options or str(parameters["item_model"]) != "auto" or parameters["latent_model"] != "auto"
    )
    default = 2 if is_binary_default else ANY_TYPE
    if isinstance(value, Mapping):
        if len(allowed) > 1:
            raise InputError(
                "latent_types as a dict needs gamma or a single n_latents, which name the latents.", "n_latents"
            )
        names = names or build_default_names(allowed[0])
        if unknown := [name for name in value if name not in names]:
            raise InputError(f"latent_types names {unknown[0]!r}, but the latents are {names}.", "latent_types")
        value = [value.get(name, "auto") for name in names]
    if is_listed(value) and (len(allowed) > 1 or len(value) != allowed[0]):
        source = "gamma" if parameters["gamma"] is not None else "n_latents"
        raise InputError(
            f"latent_types lists {len(value)} types, which is not the number of latents in {source}.", "latent_types"
        )
    codes = tuple(_parse_type(entry, default) for entry in (value if is_listed(value) else [value])) or (default,)
    if set(codes) != {2} and (
        options := [name for name in binary_options if str(parameters[name]) != "saturated" or CONTINUOUS in codes]
    ):
        raise InputError(
            f"{options[0]}={parameters[options[0]]!r} applies to binary latents, but latent_types={value!r}. "
            "Remove one of the two.",
            options[0],
        )
    return codes[0] if len(set(codes)) == 1 else codes


def parse_item_models(value: Any, schema: Schema) -> str | tuple[str, ...]:
    """As `Settings.item_model`, from one name, a list, or a dict by item in which "*" is every other item."""
    models = list(value) if is_listed(value) else [value] * len(schema.names)
    if isinstance(value, Mapping):
        by_item = {_find_item(item, schema, "item_model"): name for item, name in value.items() if item != "*"}
        models = [by_item.get(j, value.get("*", "auto")) for j in range(len(schema.names))]
    if len(models) != len(schema.names):
        raise InputError(
            f"item_model lists {len(models)} models for {len(schema.names)} items. Give one for each.", "item_model"
        )
    for name, item, level_count in zip(models, schema.names, schema.level_counts, strict=True):
        if not isinstance(name, str) or name not in ITEM_DESIGNS:
            lowercase = str(name).lower().replace("llm", "main_effects")  # as GDINA and CDM name the models
            remedy = f" Write it as {lowercase!r}." * (lowercase in ITEM_DESIGNS)
            raise InputError(f"item_model must be one of {tuple(ITEM_DESIGNS)}, not {name!r}.{remedy}", "item_model")
        if name == "acdm" and level_count > 2:
            raise InputError(
                f"item_model='acdm' needs binary items, but {item!r} has {level_count} levels. Use 'main_effects'.",
                "item_model",
            )
    return models[0] if len(set(models)) == 1 else tuple(models)


def parse_prerequisites(
    parameters: dict[str, Any], allowed: range, names: list[str] | None
) -> tuple[tuple[int, int], ...]:
    """As `Settings.prerequisites`, from pairs of latents' names."""
    value = parameters["prerequisites"]
    pairs = np.asarray([] if value is None else value, object)
    if not pairs.size:
        return ()
    if len(allowed) > 1 or parameters["covariates"]:
        raise InputError("prerequisites needs gamma or a single n_latents, and no covariates.", "prerequisites")
    names = names or build_default_names(allowed[0])
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not all(name in names for name in pairs.ravel()):
        raise InputError(f"prerequisites must be a list of pairs from {names}, not {value!r}.", "prerequisites")
    indices = tuple(dict.fromkeys((names.index(a), names.index(b)) for a, b in pairs))
    if sort_topologically([build_mask(a for a, b in indices if b == k) for k in range(len(names))]) is None:
        raise InputError(f"prerequisites={value!r} has a cycle. Remove one of its pairs.", "prerequisites")
    return indices


def parse_item_edges(parameters: dict[str, Any], schema: Schema) -> tuple[tuple[int, int], ...] | None:
    """As `Settings.item_edges`. A pair is (source, target), by name or by index among the items."""
    value = parameters["item_edges"]
    if isinstance(value, str) and value == "auto":
        return None
    if isinstance(value, pd.DataFrame) and {"source", "target"} <= set(value):
        value = value[["source", "target"]].to_numpy()
    pairs = np.asarray([] if value is False else value, object)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise InputError(f"item_edges must be 'auto', False or a list of pairs of items, not {value!r}.", "item_edges")
    if pairs.size and parameters["monotone"]:
        raise InputError("monotone=True needs items that depend on latents alone. Remove item_edges.", "item_edges")
    pattern, edges = np.zeros((len(schema.names),) * 2, bool), []
    for pair in pairs.reshape(-1, 2).tolist():
        parent, child = (_find_item(item, schema, "item_edges") for item in pair)
        if pattern[child, parent]:
            continue
        if not can_add_item_edge(pattern, child, parent):
            raise InputError(
                f"item_edges contains {tuple(pair)!r}, which closes a cycle or gives an item more than "
                f"{MAX_ITEM_PARENTS} parent items. Remove or reverse it.",
                "item_edges",
            )
        pattern[child, parent] = True
        edges.append((parent, child))
    return tuple(edges)


def _find_item(item: Any, schema: Schema, parameter: str) -> int:
    name = find_name(str(item), schema.names)
    is_index = isinstance(item, Integral) and 0 <= int(item) < len(schema.names)
    index = schema.names.index(name) if name is not None else int(item) if is_index else None
    if index is None or schema.level_counts[index] < 2:
        raise InputError(f"{parameter} names {item!r}, which is not an item that varies.", parameter)
    return index
