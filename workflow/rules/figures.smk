rule figures:
    """Draw the figures."""
    input:
        study.inputs("figures"),
    output:
        **study.outputs("figures"),
    log:
        study.log("figures"),
    resources:
        **study.resources("figures", memory_gb=4, minutes=30),
    params:
        **study.params("figures"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
