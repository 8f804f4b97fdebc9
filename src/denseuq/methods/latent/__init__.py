"""The latent axis (section 2.2) has one module for each kind in params.yaml.

The latent axis draws a variable z, which stands for the choice between several right answers (section 2.2). With
dropout, one model gives both an epistemic and a latent map (Eq. 34-36).

A decoder ignores a z that tells it nothing about the target, so each kind has to find in training a z that does.
`tables/diagnostics_<task>` shows whether it has. Judge a Langevin chain by its posterior gain, since its drift is large
under the prior alone too. With a refinement, the latent share includes the Langevin noise.

All images share the draws of a seed, so an unlucky set would move a whole score. `stratified` therefore spreads them
evenly along the directions of z that change a prediction most.
"""
