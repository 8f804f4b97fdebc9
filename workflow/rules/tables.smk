rule tables:
    """Write metrics.csv and the tables."""
    input:
        study.inputs("tables"),
    output:
        **study.outputs("tables"),
    log:
        study.log("tables"),
    resources:
        **study.resources("tables", memory_gb=8, minutes=60),
    params:
        **study.params("tables"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
