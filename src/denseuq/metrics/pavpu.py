"""PAvPU compares the accuracy of patches with their uncertainty (Eq. 42-46)."""

import numpy as np

from denseuq.planes import summed

BIN_CENTRES = (np.arange(10) + 0.5) / 10


def patch_counts(
    regions: np.ndarray, right: np.ndarray, uncertainty: np.ndarray, thresholds: tuple[float, float] | None
) -> np.ndarray:
    """Return n_ac, n_au, n_ic and n_iu, shaped (4, thresholds). Unless fixed, the thresholds sweep ten bin centres."""
    length = int(regions.max(initial=0)) + 1

    def sums_of(part: np.ndarray, *weights: np.ndarray) -> np.ndarray:
        labels = part.astype(np.intp)
        return np.stack([np.bincount(labels, each, length) for each in (None, *weights)])

    size, *sums = summed(sums_of, regions, right, uncertainty)
    accuracy, doubt = (each[size > 0] / size[size > 0] for each in sums)
    h_a, h_u = (BIN_CENTRES, BIN_CENTRES) if thresholds is None else np.array(thresholds)[:, None]
    accurate, uncertain = accuracy > h_a[:, None], doubt > h_u[:, None]  # the accuracy of Eq. 46
    cells = (accurate & ~uncertain, accurate & uncertain, ~accurate & ~uncertain, ~accurate & uncertain)
    return np.stack(cells).sum(-1).astype(np.int32)


def pavpu_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    n_ac, n_au, n_ic, n_iu = np.moveaxis(counts, -2, 0)
    return {
        "p_accurate_certain": _mean_ratio(n_ac, n_ac + n_ic),  # Eq. 42
        "p_uncertain_inaccurate": _mean_ratio(n_iu, n_ic + n_iu),  # Eq. 43
        "pavpu": _mean_ratio(n_ac + n_iu, n_ac + n_au + n_ic + n_iu),  # Eq. 44
    }


def certain_gain(counts: np.ndarray) -> np.ndarray:
    """Return Eq. 42 less the accurate share of all patches at the same thresholds. A constant map gains nothing."""
    n_ac, n_au, n_ic, _ = np.moveaxis(counts, -2, 0)
    certain = n_ac + n_ic
    with np.errstate(invalid="ignore"):
        return _mean_ratio(n_ac - certain * (n_ac + n_au) / counts.sum(-2), certain)


def _mean_ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return the mean of a ratio over the thresholds, without those at which it is 0/0."""
    with np.errstate(invalid="ignore"):
        return np.nansum(part / whole, axis=-1) / (whole > 0).sum(-1)
