# All that a site has to set. `denseuq doctor --profile profiles/slurm` checks it.

cache: cache  # scratch space that every node sees, such as /scratch/me/denseuq

cluster:
  account: null            # null takes your default
  partition: null          # null takes the site's default
  constraint: null         # such as avx512
  qos: null
  time_limit_minutes: 1440 # the longest job allowed; a longer training carries on over several
  memory_factor: 1         # scales the memory that each rule asks for
  node_scratch: null       # a disk in each node, such as $TMPDIR, to which a training copies its images

  gpu: true                # false runs everything on CPUs
  gpu_model: null          # such as a100
  gres: null               # such as gpu:1 or gpu:a100:1, where the site does not take --gpus
  gpu_partition: null      # these three take the place of those above, for jobs with a GPU
  gpu_constraint: null
  gpu_qos: null
