# This rule and the next go first, so that their temporary inputs do not pile up.
rule decompose:
    """Turn running statistics into the five maps."""
    input:
        study.inputs("decompose"),
    output:
        **study.outputs("decompose"),
    log:
        study.log("decompose"),
    priority: 10
    resources:
        **study.resources("decompose", memory_gb=2, minutes=30),
    params:
        **study.params("decompose"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
