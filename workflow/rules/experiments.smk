rule claims:
    """The study, and the experiments and further seeds that its claims need."""
    input:
        study.targets,


rule corrupt:
    """Gather a test set's corrupted images, and those of the sets that it is shifted to."""
    input:
        study.reads(
            "corrupt",
            prepared="<cache>/prepared/{task}/{dataset}{size}.npz",
            shifted_to="<cache>/prepared/{task}/{other_set}.npz",
        ),
    output:
        prepared="<cache>/shifted/{task}/{dataset}{size}.npz",
    log:
        "<logs>/corrupt/{task}/{dataset}{size}.log",
    conda:
        study.conda_env
    resources:
        **study.resources("corrupt", memory_gb=4, minutes=60),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule probe:
    """Put one run through one experiment."""
    input:
        study.reads(
            "probe",
            runs="<results>/runs/{task}/{variant}/{method}{part}/seed{seed}",
            prepared="<cache>/prepared/{task}/{dataset}{size}.npz",
            # Only under a frozen encoder.
            features="<cache>/features/{task}/{variant}/{dataset}{shifted}.npz",
            # For `more_data`.
            references="<results>/runs/{task}/{variant}/base/seed{reference_seed}",
            # For `unknown`, in place of `prepared`.
            masks="<cache>/prepared/binary/{dataset}{size}.npz",
            # These two for `shift`, and the last for `label_noise`.
            corrupted="<cache>/shifted/{task}/{dataset}{size}.npz",
            calibration="<results>/runs/{task}/{variant}/{method}/seed{seed}.calibration.json",
            truth="data/generated/<study>/{dataset}",
        ),
    output:
        statistics="<results>/statistics/experiments/{experiment}/{task}/{variant}/{method}/seed{seed}/{dataset}.npz",
    log:
        "<logs>/probe/{experiment}/{task}/{variant}/{method}/seed{seed}/{dataset}.log",
    benchmark:
        "<logs>/probe/{experiment}/{task}/{variant}/{method}/seed{seed}/{dataset}.benchmark.tsv"
    conda:
        study.conda_env
    threads: study.threads
    resources:
        **study.resources("probe", memory_gb=8, minutes=240),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule withhold:
    """Take labels away from a training set: all but a few images', or all but scribbles."""
    input:
        study.reads(
            "withhold",
            prepared="<cache>/prepared/{task}/{training_set}{size}.npz",
            # Only where a first run suggests the images that keep their labels.
            run="<results>/runs/{task}/{variant}/{method}/labels-fewest/seed{seed}",
            features="<cache>/features/{task}/{variant}/{training_set}.npz",
        ),
    output:
        prepared="<cache>/withheld/{task}/{variant}/{method}{part}/seed{seed}.npz",
    log:
        "<logs>/withhold/{task}/{variant}/{method}{part}/seed{seed}.log",
    conda:
        study.conda_env
    threads: study.threads
    resources:
        **study.resources("withhold", memory_gb=8, minutes=240),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
