cores: all
# Settings and code are compared through the provenance records, which travel with the results.
rerun-triggers: [mtime]
keep-going: true
rerun-incomplete: true
