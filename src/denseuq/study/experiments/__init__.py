"""Each controlled experiment is a module, whose `conditions` gives statistics under every condition that it sets.

`snakemake claims` runs the experiments that `studies.NAME.experiments` lists, and scores them at the network's size. In
`metrics.csv`, the column `condition` tells them from the plain test set, with `+calibrated-dense` and the like where
that applies.
"""
