# Every setting of every study. docs/configuration.md explains the keys.

study: demo      # or --config study=NAME
data: data       # where the data sets lie
cache: cache     # what can be recomputed; never versioned
keep_maps: false # true keeps the maps of every test image, not only the gallery's
tracking: true   # MLflow
checkpoint_minutes: 5

studies:
  demo:
    methods: [base, md, de, se]
    seeds: [0]
    threads: 1
    tasks:
      sod: {train: salient-scenes-train, test: [salient-scenes-test]}
      cod: {train: camouflaged-scenes-train, test: [camouflaged-scenes-test]}
  laptop:
    methods: [base, md, de, se]
    seeds: [0]
    threads: 4
    limit: {train: 1000, test: 300}
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}
      cod: {train: COD-TrainDataset, test: [CAMO, CHAMELEON]}
  paper:
    methods: [base, md, de, se]
    seeds: [0]
    threads: 8
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE, DUT-OMRON, HKU-IS, PASCAL-S]}
      cod: {train: COD-TrainDataset, test: [CAMO, CHAMELEON, COD10K, NC4K]}

methods:
  base:
    weights: {kind: point, snapshots: 6}
  md:
    weights: {kind: dropout, rate: 0.3, draws: 10}
  de:
    weights: {kind: decoders, members: 5}
  se:
    weights: {kind: snapshots, of: base}

recipes:
  demo:
    network:
      variant: tiny
      size: [64, 64]
      encoder: {kind: tiny, width: 8}
      decoder: {kind: midas, width: 12}
    training:
      epochs: 6
      batch_size: 8
      learning_rate: 0.005
      schedule: one_cycle
      augment: {flip: true}
  laptop:
    network:
      variant: dinov2-small
      size: [280, 280]
      encoder:
        kind: pretrained
        name: facebook/dinov2-small
        revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
        layers: [4, 8, 10, 12]
        frozen: true
      decoder: {kind: light, width: 64}
    training:
      epochs: 8
      batch_size: 8
      learning_rate: 0.002
      weight_decay: 0.05
      schedule: one_cycle
      augment: {flip: true}
    tasks:
      cod: {training: {epochs: 18}}
  paper:
    network:
      variant: resnet-50
      size: [480, 480]
      encoder:
        kind: pretrained
        name: microsoft/resnet-50
        revision: 34c2154c194f829b11125337b98c8f5f9965ff19
        layers: [1, 2, 3, 4]
        frozen: false
      decoder: {kind: midas, width: 256, dilations: [3, 6, 12, 18]}
    training:
      epochs: 30
      batch_size: 8
      learning_rate: 2.5e-5
      schedule: constant
      validation_fraction: 0.02
      augment: {flip: true, crop: 0.1, rotate: 15, colour: 0.3}

# Generated data sets. `ambiguous` is the share of scenes with a second, striped object,
# which is labelled as foreground with probability `label_rate`.
scenes:
  salient-scenes-train: {count: 320, seed: 1, camouflage: 0.1}
  salient-scenes-test: {count: 48, seed: 2, camouflage: 0.1}
  camouflaged-scenes-train: {count: 320, seed: 3, camouflage: 0.8}
  camouflaged-scenes-test: {count: 48, seed: 4, camouflage: 0.8}

scoring:
  patches: {superpixels: 200}
  bootstrap: 1000
  gallery: 5
