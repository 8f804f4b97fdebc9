localrules:
    summaries,


rule summaries:
    """Write the tables, figures and report again from the results at hand. It needs no data and no weights."""
    log:
        expand("<logs>/{stage}/all.log", stage=["tables", "figures", "report"]),
    conda:
        study.conda_env
    params:
        command=study.command,
    shell:
        """
        for stage in tables figures report; do
            {params.command} $stage/all --results=recorded
        done
        """
