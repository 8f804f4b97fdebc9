rule calibrate:
    """Fit a run's calibrators on its validation images."""
    input:
        study.reads(
            "calibrate",
            run="<results>/runs/{task}/{variant}/{method}/seed{seed}",
            prepared="<cache>/prepared/{task}/{training_set}{size}.npz",
            # Only under a frozen encoder.
            features="<cache>/features/{task}/{variant}/{training_set}.npz",
        ),
    output:
        calibration="<results>/runs/{task}/{variant}/{method}/seed{seed}.calibration.json",
    log:
        "<logs>/calibrate/{task}/{variant}/{method}/seed{seed}.log",
    benchmark:
        "<logs>/calibrate/{task}/{variant}/{method}/seed{seed}.benchmark.tsv"
    conda:
        study.conda_env
    threads: study.threads
    resources:
        **study.resources("calibrate", memory_gb=8, minutes=60),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
