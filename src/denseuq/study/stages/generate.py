from denseuq.config.study import Scenes
from denseuq.data.scenes import write_scenes
from denseuq.study.job import Work


def run(work: Work) -> None:
    write_scenes(Scenes(**work.params), work.outputs["folder"])
