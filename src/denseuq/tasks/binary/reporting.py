from denseuq.tasks.reporting import OF_SEGMENTATIONS, PROBABILITIES, Column, Columns, Reporting

OVERLAP = {
    "dice": Column("Dice ↑"),
    "iou": Column("IoU ↑"),
    "precision": Column("precision ↑"),
    "recall": Column("recall ↑"),
}


class MaskReporting(Reporting):
    title = "binary segmentation"
    headline = "dice", "iou"
    accuracy: Columns = OVERLAP
    useful_scores = OF_SEGMENTATIONS
    calibration = PROBABILITIES
    reliability_axes = "predicted probability", "share of foreground"
