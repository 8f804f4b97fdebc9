"""One module per Snakemake rule. Each `run` reads only the settings and inputs that its job declares."""
