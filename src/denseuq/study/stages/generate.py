"""This stage draws a set of scenes, or shakes a set of photographs."""

from denseuq.config.study import Scenes
from denseuq.data.scenes import write_scenes
from denseuq.data.shaking import write_shaken
from denseuq.study.job import Work


def run(work: Work) -> None:
    settings = Scenes(**work.params)
    if settings.photographs:
        write_shaken(work.inputs["data"], settings.count, settings.seed, work.outputs["folder"])
    else:
        write_scenes(settings, work.outputs["folder"])
