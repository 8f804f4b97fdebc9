from denseuq.tasks.binary.reporting import OVERLAP, MaskReporting
from denseuq.tasks.reporting import Column
from denseuq.tasks.task import Task

BENCHMARK = {
    "mean_f": Column("mean F ↑"),
    "max_f": Column("max F ↑"),
    "adaptive_f": Column("adaptive F ↑"),
    "mae": Column("MAE ↓"),
    "s_measure": Column("S ↑"),
    "mean_e": Column("mean E ↑"),
    "weighted_f": Column("weighted F ↑"),
}
TITLES = {"sod": "salient object detection", "cod": "camouflaged object detection"}
TABLES = {"sod": {"ensembles": 2, "generative": 4}, "cod": {"ensembles": 1, "generative": 3}}
FIGURES = {
    "sod": {"ensembles": 6, "generative": 12, "comparison": 16},
    "cod": {"ensembles": 3, "generative": 9, "comparison": 15},
}


class SaliencyReporting(MaskReporting):
    headline = "mean_f", "mae"
    accuracy = BENCHMARK | {name: OVERLAP[name] for name in ("dice", "iou")}

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.title = TITLES[task.name]
        self.paper_tables = TABLES[task.name]
        self.paper_figures = FIGURES[task.name]
