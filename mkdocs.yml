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
  - Guides:
      - Your data: your-data.md
      - Scans and rasters: scans.md
      - Your model: your-model.md
      - Act on the maps: acting.md
      - Maps and methods: maps.md
      - Speed: speed.md
  - Research:
      - Findings: findings.md
      - Run a study: study.md
      - Cluster: cluster.md
      - Audit: audit.md
      - Departures from the paper: departures.md
  - Reference:
      - Commands: reference/commands.md
      - Python: reference/python.md
      - Input rules: reference/inputs.md
      - Settings: reference/settings.md
      - Methods: reference/methods.md
      - Scores: reference/scores.md
      - Claims: reference/claims.md
      - Data sets: reference/datasets.md
      - Stored formats: reference/formats.md
  - Project:
      - Upgrading: upgrading.md
      - Architecture: architecture.md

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
