cores: all
keep-going: true
# The provenance records tell what is stale or unfinished. Unlike Snakemake's own notes they travel
# with the results, and they know of a cluster job that finished while Snakemake was down.
rerun-triggers: [mtime]
ignore-incomplete: true
# The temporary maps that may be on disk at once. Raise it with --resources maps_gb=N to score more runs side by side.
resources: [maps_gb=30]
