rule figures:
    """Draw the figures."""
    input:
        study.reads(
            "figures",
            galleries="<results>/maps/{task}/{variant}/{method}/seed{seed}/{dataset}.gallery.npz",
        ),
    output:
        # Not marked for `snakemake --report`, which would embed tens of megabytes of them.
        figures=directory("<results>/figures"),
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
