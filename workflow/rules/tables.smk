rule tables:
    """Write metrics.csv and the tables."""
    input:
        study.reads(
            "tables",
            experiments="<results>/statistics/experiments/{experiment}/{task}/{variant}/{method}/seed{seed}/{dataset}.npz",
            statistics="<results>/statistics/{task}/{variant}/{method}/seed{seed}/{dataset}.npz",
        ),
    output:
        metrics=report("<results>/metrics.csv", category="Tables"),
        headline="<results>/metrics.json",
        settings="<results>/config.yaml",
        tables=report(directory("<results>/tables"), patterns=["{table}.csv"], category="Tables"),
    log:
        "<logs>/tables/all.log",
    conda:
        study.conda_env
    resources:
        **study.resources("tables", memory_gb=8, minutes=60),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
