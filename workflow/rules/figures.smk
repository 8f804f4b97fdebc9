rule figures:
    """Draw the figures."""
    input:
        study.reads(
            "figures",
            galleries="<results>/maps/{task}/{variant}/{method}/seed{seed}/{dataset}.gallery.npz",
        ),
    output:
        figures=report(directory("<results>/figures"), patterns=["{figure}.png"], category="Figures"),
    log:
        "<logs>/figures/all.log",
    conda:
        study.conda_env
    resources:
        **study.resources("figures", memory_gb=4, minutes=30),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
