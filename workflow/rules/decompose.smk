# This rule and the next go first, so that their temporary inputs do not pile up.
rule decompose:
    """Turn running statistics into the five maps."""
    input:
        study.reads(
            "decompose",
            moments="<cache>/moments/{task}/{variant}/{method}/seed{seed}/{dataset}.npz",
        ),
    output:
        maps=study.temp_unless_kept("<maps>/{task}/{variant}/{method}/seed{seed}/{dataset}.all.npz"),
    log:
        "<logs>/decompose/{task}/{variant}/{method}/seed{seed}/{dataset}.log",
    priority: 10
    conda:
        study.conda_env
    resources:
        **study.resources("decompose", memory_gb=2, minutes=30),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
