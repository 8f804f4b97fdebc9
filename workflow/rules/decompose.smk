rule decompose:
    """Turn running statistics into the five maps."""
    input:
        study.reads(
            "decompose",
            moments="<cache>/moments/{task}/{variant}/{method}/seed{seed}/{dataset}.npz",
        ),
    output:
        maps=study.temp_unless_kept("<maps>/{task}/{variant}/{method}/seed{seed}/{dataset}.all.npz", pipe),
    log:
        "<logs>/decompose/{task}/{variant}/{method}/seed{seed}/{dataset}.log",
    conda:
        study.conda_env
    threads: 0  # it shares those of infer
    resources:
        **study.resources("decompose", memory_gb=2, minutes=240),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "exec {params.command} --threads {threads}"
