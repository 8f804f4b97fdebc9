rule infer:
    """Fold the draws for each test image into running statistics."""
    input:
        study.inputs("infer"),
    output:
        **study.outputs("infer"),
    log:
        study.log("infer"),
    threads: study.threads
    resources:
        **study.resources("infer", memory_gb=8, minutes=240),
    params:
        **study.params("infer"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
