"""Each Snakemake rule has a module here, whose `run` reads only the settings and inputs that its job declares."""
