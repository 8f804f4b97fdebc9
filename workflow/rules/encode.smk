rule encode:
    """Run a frozen encoder once, for all methods."""
    input:
        study.inputs("encode"),
    output:
        **study.outputs("encode"),
    log:
        study.log("encode"),
    threads: study.threads
    resources:
        **study.resources("encode", memory_gb=8),
    params:
        **study.params("encode"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
