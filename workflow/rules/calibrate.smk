rule calibrate:
    """Fit a run's calibrators on its validation images."""
    input:
        study.inputs("calibrate"),
    output:
        **study.outputs("calibrate"),
    log:
        study.log("calibrate"),
    threads: study.threads
    resources:
        **study.resources("calibrate", memory_gb=8, minutes=60),
    params:
        **study.params("calibrate"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
