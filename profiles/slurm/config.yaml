# Nothing here depends on the site: see site.yaml.
executor: slurm
configfile: profiles/slurm/site.yaml
jobs: 32
groups:
  - prepare=prepare
  - superpixels=prepare
  - tables=summary
  - figures=summary
  - report=summary
group-components: [prepare=4, summary=3]
# Here and not in the rules, where they would also repeat inside one allocation.
retries: 3
latency-wait: 60
slurm-requeue: true
# Polling with sacct hangs after a scancel, and wherever accounting is off.
slurm-status-command: squeue
