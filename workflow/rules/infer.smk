# This rule and the next two run side by side, and pass each image on through a pipe.
# If one fails, Snakemake kills the shells of the others, and `exec` makes those the jobs themselves.
rule infer:
    """Fold the draws for each test image into running statistics."""
    input:
        study.reads(
            "infer",
            run="<results>/runs/{task}/{variant}/{method}/seed{seed}",
            prepared="<cache>/prepared/{task}/{dataset}{size}.npz",
            # Only under a frozen encoder.
            features="<cache>/features/{task}/{variant}/{dataset}.npz",
            # These three are only hashed, to find where an earlier scoring of the same maps left off.
            references="<cache>/references/{task}/{dataset}.npz",
            leaks="<cache>/leaks/{task}/{training_set}/{dataset}.json",
            calibration="<results>/runs/{task}/{variant}/{method}/seed{seed}.calibration.json",
        ),
    output:
        moments=pipe("<cache>/moments/{task}/{variant}/{method}/seed{seed}/{dataset}.npz"),
    log:
        "<logs>/infer/{task}/{variant}/{method}/seed{seed}/{dataset}.log",
    benchmark:
        "<logs>/infer/{task}/{variant}/{method}/seed{seed}/{dataset}.benchmark.tsv"
    conda:
        study.conda_env
    threads: study.threads
    resources:
        **study.resources("infer", memory_gb=8, minutes=240),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "exec {params.command} --threads {threads}"
