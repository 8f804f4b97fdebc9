from types import MappingProxyType

from denseuq.tasks.reporting import INTERVALS, Column, Reporting

ACCURACY = {
    **{f"delta{power}": Column(f"delta{power} ↑") for power in (1, 2, 3)},
    "abs_rel": Column("AbsRel ↓"),
    "rmse": Column("RMSE ↓"),
    "silog": Column("SILog ↓", decimals=2),
}


class DepthReporting(Reporting):
    title = "monocular depth estimation"
    headline = "delta1", "abs_rel"
    accuracy = ACCURACY
    # A depth is wrong by a ratio, which the relative map looks for. The AUSE is of errors in metres.
    useful_scores = ("rmse", "coverage_90", "squared_z", "error_ap_relative", "error_auroc_relative", "ause")
    own_controls = MappingProxyType({"depth": "the predicted depth, taken as a map"})
    calibration = INTERVALS
    reliability_axes = "interval", "share of values within it"
    note = (
        "In metres, with no alignment to the truth. Frames are resized to the network, not cropped. "
        "The paper prints no scores for this task."
    )
