rule generate:
    """Draw a set of scenes."""
    input:
        study.inputs("generate"),
    output:
        **study.outputs("generate"),
    log:
        study.log("generate"),
    params:
        **study.params("generate"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule weights:
    """Download a pretrained encoder and note its hash."""
    input:
        study.inputs("weights"),
    output:
        **study.outputs("weights"),
    log:
        study.log("weights"),
    params:
        **study.params("weights"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
