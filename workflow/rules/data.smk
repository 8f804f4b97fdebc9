# These run where Snakemake does: on a cluster, the login node is the one with a network.
localrules:
    download,
    generate,
    weights,


rule fetch:
    """Get all that the other rules need in order to work offline."""
    input:
        study.fetched,


rule download:
    """Download a benchmark that is not here into the data folder, and note its hash."""
    output:
        receipt="<cache>/downloads/{dataset}.json",
    log:
        "<logs>/download/{dataset}.log",
    benchmark:
        "<logs>/download/{dataset}.benchmark.tsv"
    conda:
        study.conda_env
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule generate:
    """Draw a set of scenes, or shake a set of photographs."""
    input:
        study.reads(
            "generate",
            # One of these, and only for photographs.
            download="<cache>/downloads/{photographs}.json",
            folder="{folder}",
        ),
    output:
        folder=directory("data/generated/<study>/{dataset}"),
    log:
        "<logs>/generate/{dataset}.log",
    conda:
        study.conda_env
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule weights:
    """Download a pretrained encoder and note its hash."""
    input:
        study.reads(
            "weights",
            # Only if the encoder is a local one.
            folder="{folder}",
        ),
    output:
        encoder="<cache>/encoders/{task}/{variant}.json",
    log:
        "<logs>/weights/{task}/{variant}.log",
    conda:
        study.conda_env
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
