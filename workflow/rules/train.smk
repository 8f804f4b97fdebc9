rule train:
    """Train one task x method x seed, or assemble it from another run."""
    input:
        study.inputs("train"),
    output:
        **study.outputs("train"),
    log:
        study.log("train"),
    wildcard_constraints:
        name=r".*/seed\d+",  # and not the calibration beside it
    threads: study.threads
    resources:
        **study.resources("train", memory_gb=16),
    params:
        **study.params("train"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
