rule figures:
    """Draw the figures."""
    input:
        study.inputs("figures"),
    output:
        **study.outputs("figures"),
    log:
        study.log("figures"),
    params:
        **study.params("figures"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
