rule tables:
    """Write metrics.csv and the tables."""
    input:
        study.inputs("tables"),
    output:
        **study.outputs("tables"),
    log:
        study.log("tables"),
    params:
        **study.params("tables"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
