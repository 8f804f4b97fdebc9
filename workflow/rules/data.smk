# These run where Snakemake does: on a cluster, the login node is the one with a network.
localrules:
    download,
    fetch,
    generate,
    weights,


rule fetch:
    """Get all that the other rules need in order to work offline."""
    input:
        study.fetched,
    shell:
        "mkdir -p data"  # DVC wants the folder, also where a study has put nothing in it


rule download:
    """Download and unpack a benchmark that is not here."""
    input:
        study.inputs("download"),
    output:
        **study.outputs("download"),
    log:
        study.log("download"),
    params:
        **study.params("download"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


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
