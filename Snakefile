from denseuq.errors import InputError
from denseuq.study.hooks import Hooks
from denseuq.study.scheduling import Schedule

try:
    study = Schedule(workflow, config)
except InputError as error:
    sys.exit(f"error: {error}")


hooks = Hooks(study)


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
