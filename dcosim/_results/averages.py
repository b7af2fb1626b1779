"""Each cluster's mean of a kept number, and which clusters stand out by it."""

import numpy as np
import pandas as pd
import scipy.stats

from ..errors import InputError
from .clusters import Clusters
from .periods import FALSE_ALARMS

#: A cluster with fewer values than this is neither ranked nor stressed.
FEWEST_VALUES = 5
#: Past this many rows, whole numbers that never repeat are taken for ids.
_FEW_ROWS = 100


def kept_field(clusters: Clusters, field: str) -> pd.Series:
    kept = [] if clusters.fields is None else list(clusters.fields.columns)
    if clusters.fields is None or field not in kept:
        raise InputError(
            f"No field {field!r} was kept, only {kept}. Name it: ingest(keep=), or --keep."
        )
    return clusters.fields.column(field)


def _numbers(values: pd.Series) -> pd.Series:
    """Return the values as floats, with NaN for those that are missing or infinite."""
    if values.dtype.kind not in "biuf":
        texts = values.astype("string").str.strip().replace("", None)
        if len(others := texts[pd.to_numeric(texts, errors="coerce").isna() & texts.notna()]):
            raise InputError(
                f"averages needs numbers, but {values.name!r} is {others.iloc[0]!r:.60} in row "
                f"{others.index[0]}. Leave such values empty, or count them with breakdown."
            )
        values = pd.to_numeric(texts)
    numbers = values.astype(float)
    return numbers.where(np.isfinite(numbers))


def _means(clusters: Clusters, numbers: pd.Series) -> pd.DataFrame:
    found = numbers.groupby(clusters.row_labels).agg(["count", "mean", "sem"])
    found = found.reindex(clusters.order)
    columns = {
        "cluster": clusters.order,
        "title": clusters.titles,
        "rows": found["count"].fillna(0).astype(np.int64),
        "mean": found["mean"],
        "error": found["sem"],
    }
    return pd.DataFrame(columns).reset_index(drop=True)


def averages(clusters: Clusters, field: str) -> pd.DataFrame:
    return _means(clusters, _numbers(kept_field(clusters, field)))


def _ranked(clusters: Clusters, numbers: pd.Series) -> pd.DataFrame:
    table, clustered = _means(clusters, numbers), numbers[clusters.row_labels >= 0]
    # A few equal scores have no spread of their own, and a long tail has more than the corpus's.
    error = np.fmax(table["error"], clustered.std() / np.sqrt(table["rows"]))
    p = 2 * scipy.stats.norm.sf((table["mean"] - clustered.mean()).abs() / error)
    table["overall"] = clustered.mean()
    table["beyond_chance"] = (p * len(table) < FALSE_ALARMS) & (table["rows"] >= FEWEST_VALUES)
    return table.sort_values("mean", kind="stable", ignore_index=True)


def ranked_averages(clusters: Clusters) -> dict[str, pd.DataFrame]:
    """Return the `averages` of each kept number, lowest first, and which are beyond chance."""
    found = {}
    for field in clusters.fields.columns if clusters.fields else ():
        values = kept_field(clusters, field)
        if values.dtype.kind not in "biuf":
            continue
        numbers = _numbers(values)
        count = numbers[clusters.row_labels >= 0].nunique()
        are_ids = values.dtype.kind in "iu" and _FEW_ROWS < values.count() == values.nunique()
        if count > 1 and not are_ids:
            found[field] = _ranked(clusters, numbers)
    return found
