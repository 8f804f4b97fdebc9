"""The job graph that Snakemake runs."""
