import sys

if sys.platform == "win32":  # it lacks named pipes, forks and file locks of this kind
    sys.exit("error: a study runs on Linux and macOS. On Windows, use WSL")

from denseuq.study.hooks import Hooks
from denseuq.study.rules import StudyRules

# It reads params.yaml and the provenance records, and tells Snakemake which results are stale.
# Each rule runs `python -m denseuq.study <rule>/<job>`, whose code is src/denseuq/study/stages/<rule>.py.
study = StudyRules(workflow, config)
hooks = Hooks(study)


# Used only with --software-deployment-method apptainer. workflow/envs/denseuq.def builds it.
container: "denseuq.sif"


pathvars:
    study=study.layout.study,
    results="results/<study>",
    logs="logs/<study>",
    cache=str(study.layout.cache),  # cache/<study>, unless params.yaml moves it
    maps="<results>/maps" if study.layout.keep_maps else "<cache>/maps",


wildcard_constraints:
    task=r"[^/]+",
    variant=r"[^/]+",  # the network
    method=r"[^/]+",
    seed=r"\d+",
    dataset=r"[^/]+",
    training_set=r"[^/]+",
    experiment=r"[^/]+",
    # These three are mostly empty.
    size=r"(?:/\d+x\d+)?",  # a set that a second network needs at another size
    # A run on a part of the training images, of their classes or of their labels.
    part=r"(?:/\d+percent(?:-same-epochs)?|/\d+images|/without-[^/]+|/labels-[a-z-]+)?",
    shifted=r"(?:/shifted)?",  # a set with corrupted images


onstart:
    hooks.start()


onsuccess:
    hooks.succeed()


onerror:
    hooks.fail()


rule all:
    input:
        study.targets,


include: "workflow/rules/data.smk"
include: "workflow/rules/prepare.smk"
include: "workflow/rules/encode.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/calibrate.smk"
include: "workflow/rules/infer.smk"
include: "workflow/rules/decompose.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/experiments.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/summaries.smk"


# No rule may write inside another's output folder. So a file there, such as one table, is a name for its folder.
for file, folder in study.members(sys.argv[1:]).items():

    rule:
        name:
            file
        input:
            folder,
