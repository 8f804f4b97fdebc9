rule prepare:
    """Check a set's pairs and resize them to the network."""
    input:
        study.inputs("prepare"),
    output:
        **study.outputs("prepare"),
    log:
        study.log("prepare"),
    threads: study.threads
    resources:
        **study.resources("prepare", memory_gb=4, minutes=120),
    params:
        **study.params("prepare"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule superpixels:
    """Cut a test set's images into the regions that PAvPU counts."""
    input:
        study.inputs("superpixels"),
    output:
        **study.outputs("superpixels"),
    log:
        study.log("superpixels"),
    threads: study.threads
    resources:
        **study.resources("superpixels", memory_gb=4, minutes=120),
    params:
        **study.params("superpixels"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule leaks:
    """Find the test images that are also training images."""
    input:
        study.inputs("leaks"),
    output:
        **study.outputs("leaks"),
    log:
        study.log("leaks"),
    resources:
        **study.resources("leaks", memory_gb=4, minutes=60),
    params:
        **study.params("leaks"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"


rule manifest:
    """List a set's files, their hashes and their side of the split."""
    input:
        study.inputs("manifest"),
    output:
        **study.outputs("manifest"),
    log:
        study.log("manifest"),
    resources:
        **study.resources("manifest", memory_gb=4, minutes=60),
    params:
        **study.params("manifest"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
