site_name: denseuq
site_description: Per-pixel aleatoric and epistemic uncertainty
strict: true
use_directory_urls: false # so that the site also opens from disk

theme:
  name: readthedocs
  highlightjs: false # it would come from another host
extra_css: [site.css]

nav:
  - Getting started: index.md
  - Findings:
      - What we found: findings.md
      - Which method: choosing.md
      - Detailed results: results.md
      - Speed and memory: performance.md
  - Guides:
      - Use a ready model: models.md
      - Train on your own data: own.md
      - Use your own model: python.md
      - Scans and rasters: scans.md
      - Find unfamiliar images and mistakes: failures.md
      - Look through the results: review.md
      - Get a guarantee: guarantees.md
      - Measure each case: cases.md
      - Train with fewer labels: labels.md
      - Learn from several annotators: annotators.md
      - Predict faster, and export: export.md
      - Reproduce the paper: reproduce.md
      - Run on a cluster: cluster.md
      - Audit a number: lineage.md
      - Run a study of your own: extending.md
  - Concepts:
      - Uncertainty maps: maps.md
      - Methods: methods.md
      - Tasks: tasks.md
      - Scores: scores.md
      - Experiments and verdicts: claims.md
      - Departures from the paper: departures.md
      - Glossary: reference/glossary.md
      - Architecture: architecture.md
  - Reference:
      - Command line: reference/commands.md
      - Python: reference/api.md
      - Configuration: configuration.md
      - Settings: reference/settings.md
      - Input files: files.md
      - Data sets: data.md
      - Stored formats: formats.md
      - Snakemake, DVC and MLflow: snakemake.md
      - Upgrading: upgrading.md

hooks:
  - scripts/manual/repository.py

plugins:
  - search

markdown_extensions:
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
