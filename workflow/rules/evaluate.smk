rule evaluate:
    """Reduce the maps to per-image statistics, and keep the gallery's."""
    input:
        study.inputs("evaluate"),
    output:
        **study.outputs("evaluate"),
    log:
        study.log("evaluate"),
    wildcard_constraints:
        name=r"(?!experiments/).*",
    priority: 20
    threads: study.threads
    resources:
        **study.resources("evaluate", memory_gb=8, minutes=120),
    params:
        **study.params("evaluate"),
    message:
        "{params.why}"
    shell:
        "{params.command} --threads {threads}"
