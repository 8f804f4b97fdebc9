rule evaluate:
    """Reduce the maps to per-image statistics, and keep the gallery's."""
    input:
        study.reads(
            "evaluate",
            maps="<maps>/{task}/{variant}/{method}/seed{seed}/{dataset}.all.npz",
            prepared="<cache>/prepared/{task}/{dataset}{size}.npz",
            references="<cache>/references/{task}/{dataset}.npz",
            leaks="<cache>/leaks/{task}/{training_set}/{dataset}.json",
            calibration="<results>/runs/{task}/{variant}/{method}/seed{seed}.calibration.json",
        ),
    output:
        statistics="<results>/statistics/{task}/{variant}/{method}/seed{seed}/{dataset}.npz",
        gallery="<results>/maps/{task}/{variant}/{method}/seed{seed}/{dataset}.gallery.npz",
    log:
        "<logs>/evaluate/{task}/{variant}/{method}/seed{seed}/{dataset}.log",
    benchmark:
        "<logs>/evaluate/{task}/{variant}/{method}/seed{seed}/{dataset}.benchmark.tsv"
    conda:
        study.conda_env
    threads: study.scoring_threads
    resources:
        **study.resources("evaluate", memory_gb=8, minutes=240),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "exec {params.command} --threads {threads}"
