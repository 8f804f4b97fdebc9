# A data set is generated, downloaded or a folder that was given, so a job has only one of the three raw inputs.
rule prepare:
    """Check a set's pairs and resize them to the network."""
    input:
        study.reads(
            "prepare",
            scenes="data/generated/<study>/{dataset}",
            download="<cache>/downloads/{dataset}.json",
            folder="{folder}",
        ),
    output:
        prepared="<cache>/prepared/{task}/{dataset}{size}.npz",
    log:
        "<logs>/prepare/{task}/{dataset}{size}.log",
    benchmark:
        "<logs>/prepare/{task}/{dataset}{size}.benchmark.tsv"
    conda:
        study.conda_env
    threads: study.threads
    resources:
        **study.resources("prepare", memory_gb=4, minutes=120),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule superpixels:
    """Cut a test set's images into the regions that PAvPU counts."""
    input:
        study.reads(
            "superpixels",
            scenes="data/generated/<study>/{dataset}",
            download="<cache>/downloads/{dataset}.json",
            folder="{folder}",
        ),
    output:
        references="<cache>/references/{task}/{dataset}.npz",
    log:
        "<logs>/superpixels/{task}/{dataset}.log",
    benchmark:
        "<logs>/superpixels/{task}/{dataset}.benchmark.tsv"
    conda:
        study.conda_env
    threads: study.threads
    resources:
        **study.resources("superpixels", memory_gb=4, minutes=120),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule leaks:
    """Find the test images that are also training images."""
    input:
        study.reads(
            "leaks",
            train="<cache>/prepared/{task}/{training_set}.npz",
            test="<cache>/prepared/{task}/{dataset}.npz",
        ),
    output:
        leaks="<cache>/leaks/{task}/{training_set}/{dataset}.json",
    log:
        "<logs>/leaks/{task}/{training_set}/{dataset}.log",
    conda:
        study.conda_env
    resources:
        **study.resources("leaks", memory_gb=4, minutes=60),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule manifest:
    """List a set's files, their hashes and their side of the split."""
    input:
        study.reads(
            "manifest",
            prepared="<cache>/prepared/{task}/{dataset}.npz",
            scenes="data/generated/<study>/{dataset}",
            download="<cache>/downloads/{dataset}.json",
            folder="{folder}",
        ),
    output:
        manifest="<results>/manifests/{task}/{dataset}.csv.gz",
    log:
        "<logs>/manifest/{task}/{dataset}.log",
    conda:
        study.conda_env
    resources:
        **study.resources("manifest", memory_gb=4, minutes=60),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
