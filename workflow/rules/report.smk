rule report:
    """Write report.html and its plots."""
    input:
        study.reads(
            "report",
            experiments="<results>/statistics/experiments/{experiment}/{task}/{variant}/{method}/seed{seed}/{dataset}.npz",
            statistics="<results>/statistics/{task}/{variant}/{method}/seed{seed}/{dataset}.npz",
            galleries="<results>/maps/{task}/{variant}/{method}/seed{seed}/{dataset}.gallery.npz",
        ),
    output:
        report="<results>/report.html",
        plots=report(directory("<results>/plots"), patterns=["{plot}.svg"], category="Plots"),
    log:
        "<logs>/report/all.log",
    conda:
        study.conda_env
    resources:
        **study.resources("report", memory_gb=8, minutes=60),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
