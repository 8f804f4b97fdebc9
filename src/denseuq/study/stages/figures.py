"""This stage draws the figures that show test images."""

from denseuq.report.figures import draw_figures
from denseuq.study.job import Work


def run(work: Work) -> None:
    draw_figures(work.inputs, work.params, work.outputs["figures"])
