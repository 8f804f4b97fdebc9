rule report:
    """Write report.html and its plots."""
    input:
        study.inputs("report"),
    output:
        **study.outputs("report"),
    log:
        study.log("report"),
    resources:
        **study.resources("report", memory_gb=8, minutes=60),
    params:
        **study.params("report"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
