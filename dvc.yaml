# DVC versions what Snakemake makes; Snakemake decides what runs. So the outputs persist:
# DVC would otherwise delete them first, and every method would be retrained.
stages:
  data:
    cmd: [mkdir -p data, snakemake --cores all fetch] # a study may put nothing there
    deps: [src/denseuq]
    params: [study, "studies.${study}.tasks", scenes]
    outs:
      - data: {persist: true}
  own-data:
    # DVC does not watch the folders under `datasets`. So with any, it always asks Snakemake, which does.
    foreach: ${datasets}
    do:
      cmd: snakemake --cores all
      always_changed: true
  study:
    # One stage for the study that params.yaml names. dvc.lock keeps the entries of the others.
    foreach: ["${study}"]
    do:
      cmd: snakemake --cores all
      deps: ["${data}", Snakefile, workflow, src/denseuq]
      params:
        - studies.${item}
        - recipes
        - methods
        - datasets
        - scenes
        - scoring
        - experiments
        - claims
        - keep_maps
      outs:
        - results/${item}/runs: {persist: true}
        - results/${item}/statistics: {persist: true}
        - results/${item}/maps: {persist: true}
        - results/${item}/plots: {persist: true}
        - results/${item}/report.html: {persist: true}
        # Small and readable, so Git holds these.
        - results/${item}/provenance: {persist: true, cache: false}
        - results/${item}/manifests: {persist: true, cache: false}
        - results/${item}/tables: {persist: true, cache: false}
        - results/${item}/metrics.csv: {persist: true, cache: false}
        - results/${item}/config.yaml: {persist: true, cache: false}
      metrics:
        - results/${item}/metrics.json: {persist: true, cache: false}
      plots:
        - results/${item}/figures: {persist: true}
