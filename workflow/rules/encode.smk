rule encode:
    """Run a frozen encoder once, for all methods."""
    input:
        study.reads(
            "encode",
            encoder="<cache>/encoders/{task}/{variant}.json",
            prepared="<cache>/prepared/{task}/{dataset}{size}.npz",
            # In place of those, for the shift experiment.
            corrupted="<cache>/shifted/{task}/{dataset}{size}.npz",
            # And for the experiment on unknown objects.
            masks="<cache>/prepared/binary/{dataset}{size}.npz",
        ),
    output:
        features="<cache>/features/{task}/{variant}/{dataset}{shifted}.npz",
    log:
        "<logs>/encode/{task}/{variant}/{dataset}{shifted}.log",
    benchmark:
        "<logs>/encode/{task}/{variant}/{dataset}{shifted}.benchmark.tsv"
    conda:
        study.conda_env
    threads: study.threads
    resources:
        **study.resources("encode", memory_gb=8),
    params:
        command=study.job_command,
        why=study.why,
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
