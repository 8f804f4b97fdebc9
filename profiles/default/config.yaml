cores: all
keep-going: true
# The provenance records tell what is stale or unfinished. Unlike Snakemake's own notes they travel
# with the results, and they know of a cluster job that finished while Snakemake was down.
rerun-triggers: [mtime]
ignore-incomplete: true
