rule claims:
    """The study, and the experiments and further seeds that its claims need."""
    input:
        study.targets,


rule corrupt:
    """Gather a test set's corrupted images, and those of the sets that it is shifted to."""
    input:
        study.inputs("corrupt"),
    output:
        **study.outputs("corrupt"),
    log:
        study.log("corrupt"),
    resources:
        **study.resources("corrupt", memory_gb=4, minutes=60),
    params:
        **study.params("corrupt"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule probe:
    """Put one run through one experiment."""
    input:
        study.inputs("probe"),
    output:
        **study.outputs("probe"),
    log:
        study.log("probe"),
    threads: study.threads
    resources:
        **study.resources("probe", memory_gb=8, minutes=240),
    params:
        **study.params("probe"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
