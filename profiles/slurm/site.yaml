# All that a site has to set.

cache: cache  # scratch space that every node sees, such as /scratch/me/denseuq

cluster:
  account: null            # null takes your default
  partition: null          # null takes the site's default
  gpu_partition: null      # null takes `partition`
  time_limit_minutes: 1440 # the longest job allowed; a longer training carries on over several
  gpu: true                # false runs everything on CPUs
  memory_factor: 1         # scales the memory that each rule asks for
