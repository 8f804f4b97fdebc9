from denseuq.tasks.multiclass.classes import class_names
from denseuq.tasks.reporting import OF_SEGMENTATIONS, PROBABILITIES, Column, Reporting
from denseuq.tasks.task import Task

ACCURACY = {
    "miou": Column("mIoU ↑"),
    "pixel_accuracy": Column("pixel accuracy ↑"),
    "dice": Column("Dice ↑"),
}


class ClassReporting(Reporting):
    title = "semantic segmentation"
    headline = "miou", "pixel_accuracy"
    accuracy = ACCURACY
    useful_scores = (*OF_SEGMENTATIONS, "case_dice")
    calibration = PROBABILITIES
    reliability_axes = "probability of the predicted class", "share that is right"
    note = "Pixels without a label enter no score."

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.per_class = {f"iou_class_{number}": Column(name) for number, name in class_names(task).items()}
