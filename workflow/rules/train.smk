rule train:
    """Train one task x method x seed, or assemble it from other runs, into run.json and weights.safetensors."""
    input:
        study.reads(
            "train",
            # params.yaml names each task's training set.
            prepared="<cache>/prepared/{task}/{training_set}{size}.npz",
            # Only under a frozen encoder.
            features="<cache>/features/{task}/{variant}/{training_set}.npz",
            # Only with a pretrained encoder.
            encoder="<cache>/encoders/{task}/{variant}.json",
            # Only for a method that builds on another, which its `of` names.
            sources="<results>/runs/{task}/{variant}/{of}{part}/seed{source_seed}",
            # Only in the experiment `labels`.
            targets="<cache>/withheld/{task}/{variant}/{method}/labels-{labelling}/seed{seed}.npz",
        ),
    output:
        run=directory("<results>/runs/{task}/{variant}/{method}{part}/seed{seed}"),
    log:
        "<logs>/train/{task}/{variant}/{method}{part}/seed{seed}.log",
    benchmark:
        "<logs>/train/{task}/{variant}/{method}{part}/seed{seed}.benchmark.tsv"
    conda:
        study.conda_env
    threads: study.threads
    resources:
        **study.resources("train", memory_gb=16),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
