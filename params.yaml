# Every setting of every study. The manual's reference/settings.md lists every key.

study: demo      # or --config study=NAME
data: data       # where the data sets lie
cache: cache     # what can be recomputed; never versioned
keep_maps: false # true keeps the maps of every test image, not only the gallery's
tracking: true   # MLflow
checkpoint_minutes: 5

studies:
  demo:
    methods: &all [
      base, md, de, se, masksembles, ensemble, laplace, tta,
      cvae, cgan, abp, ebm, ebm_output, bcvae, bgan, babp, bebm, ecvae, egan, eabp,
      dual_head, kendall_gal, consistency, distilled,
    ]
    seeds: [0]
    threads: 1
    tasks:
      sod: {train: salient-scenes-train, test: [salient-scenes-test]}
      cod: {train: camouflaged-scenes-train, test: [camouflaged-scenes-test], methods: [base, md, cvae, cgan]}
      multiclass:
        - {train: class-scenes-train, test: [class-scenes-test], methods: [base, logit_noise, md, kendall_gal]}
        - {variant: volumes, train: volume-scenes-train, test: [volume-scenes-test], methods: [md]}
      depth: {train: depth-scenes-train, test: [depth-scenes-test], methods: &few [base, md, bcvae, dual_head]}
      deblur: {train: blurred-scenes-train, test: [blurred-scenes-test], methods: *few}
    experiments: # for `snakemake claims`
      seeds: [0, 1, 2]
      compared: {sod: [base, md, de, cvae, cgan, abp, ebm, dual_head, consistency, smoothed]}
      size: {sod: [md, bcvae]}
      shift: {sod: [base, md, de, bcvae, distilled], cod: [base, md], depth: [md]}
      shifted_to: {sod: [camouflaged-scenes-test], cod: [salient-scenes-test]}
      label_noise:
        sod: [base, md, de, cvae, cgan, abp, ebm, bcvae, dual_head, kendall_gal, consistency]
        depth: *few
      draws: {sod: [md, cvae, bcvae]}
  laptop:
    methods: [
      base, md, de, se, masksembles, ensemble, laplace, tta,
      cvae, cgan, abp, ebm, ssn, mixture, ebm_output, bcvae, bgan, babp, bebm, ecvae, egan, eabp,
      dual_head, kendall_gal, consistency, distilled, smoothed,
    ]
    seeds: [0]
    threads: 1
    limit: {train: 1000, test: 300}
    blocks: 20
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}
      cod:
        - {train: COD-TrainDataset, test: [CAMO, CHAMELEON], methods: [base]}
        - {variant: 280px, train: COD-TrainDataset, test: [CAMO, CHAMELEON]}
      depth: {train: NYUv2-labelled, test: [NYUv2-test], methods: &families [base, md, cvae, bcvae, dual_head]}
      deblur: {train: GoPro-train, test: [GoPro-test], methods: *families}
    experiments:
      seeds: [0, 1, 2, 3, 4]
      compared:
        sod: [
          base, md, de, cvae, cgan, abp, ebm, bcvae, dual_head, kendall_gal, consistency, distilled,
          base_paper_loss, white_noise, dual_head_free, consistency_free,
        ]
      size: {sod: [md, white_noise, kendall_gal]}
      shift: {sod: [base, md, de, white_noise, kendall_gal]}
      shifted_to: {sod: [CAMO]}
      draws: {sod: [md, cvae]}
  camouflage: # the paper's eight methods, the newer ones and two controls
    recipe: laptop
    methods: [base, md, de, se, cvae, cvae_1000, cgan, abp, ebm, laplace, ssn, mixture, base_paper_loss, white_noise]
    seeds: [0]
    threads: 1
    limit: {train: 1000, test: 300}
    blocks: 20
    tasks:
      cod: {variant: 280px, train: COD-TrainDataset, test: [CAMO, CHAMELEON]}
  regression:
    recipe: laptop
    methods: [base, md, cvae, dual_head, kendall_gal]
    seeds: [0]
    threads: 1
    limit: {train: 1000, test: 300}
    blocks: 20
    tasks:
      depth: {train: NYUv2-labelled, test: [NYUv2-test]}
      deblur:
        - {train: GoPro-train, test: [GoPro-test]}
        - {variant: photographs, train: shaken-photographs, test: [GoPro-test], methods: [base]}
  duts:
    methods: [base, md, cvae, distilled]
    seeds: [0]
    threads: 4
    blocks: 200
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}
  shipped: # this study and the next make the models inside the package
    methods: [laplace]
    seeds: [0]
    threads: 1
    blocks: 200
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}
      cod: {train: COD-TrainDataset, test: [CAMO, CHAMELEON]}
  shipped-depth:
    recipe: shipped
    methods: [laplace]
    seeds: [0]
    threads: 1
    blocks: 50
    tasks:
      depth: {train: NYUv2-labelled, test: [NYUv2-test]}
  camvid:
    methods: [base, logit_noise, md, kendall_gal]
    seeds: [0, 1, 2]
    threads: 1
    blocks: 20
    sampling_precision: bfloat16 # in float32 its encoder takes twice as long
    tasks:
      multiclass: {train: CamVid-train, test: [CamVid-test]}
    experiments:
      unknown: {multiclass: [base]}
      unknown_in: {multiclass: [RoadAnomaly]}
      left_out: {multiclass: [base]}
      left_out_classes: {multiclass: [pedestrian, bicyclist, fence]} # novelty was designed with cars, signs and poles
  labels: # training with fewer labels
    recipe: laptop
    methods: [md]
    seeds: [0]
    threads: 1
    limit: {train: 1000, test: 300}
    blocks: 20
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}
    experiments:
      seeds: [0, 1, 2]
      labels: {sod: [md]}
  lidc:
    methods: [base, base_paper_loss, md, ensemble, kendall_gal, homoscedastic, cvae, cgan, abp, ebm, bcvae, ssn, mixture]
    seeds: [0]
    threads: 1
    blocks: 51
    tasks:
      binary:
        - {train: LIDC-train, test: [LIDC-test]}
        - {variant: long, train: LIDC-train, test: [LIDC-test], methods: [mixture, base, ensemble, cvae, ssn]}
  hippocampus:
    recipe: scans
    methods: [base, md, ensemble, tta]
    seeds: [0, 1, 2]
    threads: 1
    blocks: 61
    tasks:
      multiclass: {train: Hippocampus-train, test: [Hippocampus-test]}
  cases: # whether sampling earns its cost on whole cases
    recipe: laptop
    methods: [base, md, ensemble, cvae]
    seeds: [0, 1, 2]
    threads: 1
    limit: {train: 1000, test: 300}
    blocks: 20
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}
  more-data: # whether the epistemic map is what more data would change
    recipe: quick
    methods: [base]
    seeds: [0, 1]
    threads: 1
    limit: {test: 400}
    blocks: 20
    tasks:
      sod: {variant: whole, train: DUTS-TR, test: [DUTS-TE]}
    experiments:
      seeds: [0, 1, 2]
      more_data: {sod: [md, ensemble, bootstrap]}
  calibration: # section 5.3, with the paper's single readout
    recipe: quick
    methods: &calibrating [base, smoothed, guided, two_readouts]
    seeds: [0, 1, 2]
    threads: 1
    limit: {train: 1000, test: 300}
    blocks: 20
    tasks:
      sod: {variant: one-readout, train: DUTS-TR, test: [DUTS-TE]}
    experiments:
      shift: {sod: *calibrating}
      shifted_to: {sod: [CAMO]}
  paper:
    methods: *all
    seeds: [0]
    threads: 8
    tasks:
      sod: &sod {train: DUTS-TR, test: [DUTS-TE, DUT-OMRON, HKU-IS, PASCAL-S]}
      cod: &cod {train: COD-TrainDataset, test: [CAMO, CHAMELEON, COD10K, NC4K]}
      depth:
        - {variant: imagenet-nyu, train: NYUv2-train, test: [NYUv2-test]}
        - {variant: imagenet-kitti, train: KITTI-train, test: [KITTI-test]}
        - {variant: midas-nyu, train: NYUv2-train, test: [NYUv2-test]}
        - {variant: midas-kitti, train: KITTI-train, test: [KITTI-test]}
      deblur:
        - {train: GoPro-train, test: [GoPro-test, HIDE, RealBlur-J]}
        - {variant: mprnet, train: GoPro-train, test: [GoPro-test, HIDE, RealBlur-J]}
    experiments:
      seeds: [0, 1, 2]
      compared:
        sod: [base, md, de, cvae, cgan, abp, ebm, dual_head, consistency, smoothed, white_noise, dual_head_free, consistency_free]
      size: {sod: &controlled [base, md, de, bcvae, distilled, white_noise, kendall_gal]}
      shift: {sod: *controlled, cod: [base, md]}
      shifted_to: {sod: [CAMO], cod: [DUTS-TE]}
      draws: {sod: [md, cvae]}
  paper-tables:
    methods: &tabled [base, md, de, se, cvae, cgan, abp, ebm]
    seeds: [0]
    threads: 8
    tasks: {sod: *sod, cod: *cod}
  paper-duts: # the least that can confirm or contradict a number of Table 2
    recipe: paper
    methods: [base, md]
    seeds: [0]
    threads: 8
    blocks: 200
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}
  paper-small-duts: # the small network, on all of DUTS
    methods: [base]
    seeds: [0]
    threads: 1
    blocks: 200
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}
  paper-small:
    methods: *tabled
    seeds: [0]
    threads: 1
    limit: {train: 1000, test: 300}
    blocks: 20
    tasks:
      sod: {train: DUTS-TR, test: [DUTS-TE]}

# One choice on each axis: weights, latent, noise, refinement, taught. The manual's reference/methods.md explains them.
methods:
  base: {weights: {kind: point, snapshots: 6}}
  md: {weights: {kind: dropout, rate: 0.3, draws: 10}}
  de: {weights: {kind: decoders, members: 5}}
  se: {of: base, weights: {kind: snapshots}}
  masksembles: {weights: {kind: masks, rate: 0.3, masks: 4}}
  ensemble: {of: base, weights: {kind: members, members: 5}}
  ensemble3: {of: base, weights: {kind: members, members: 3}}
  bootstrap: {of: resampled, weights: {kind: members, members: 5}}
  resampled: {weights: {kind: point}, training: {resample: true}} # one member of that ensemble
  laplace: {of: base, weights: {kind: laplace, draws: 10}}
  tta: {of: base, weights: {kind: views, scales: [0.8, 1, 1.2]}}

  cvae: {weights: {kind: point}, latent: &cvae {kind: cvae, draws: 10, stratified: true, evidence: 30}}
  cvae_1000: {weights: {kind: point}, latent: {<<: *cvae, evidence: 1000}} # for images that have one label each
  cgan: {weights: {kind: point}, latent: &gan {kind: gan, draws: 10, stratified: true, candidates: 4}}
  abp: {weights: {kind: point}, latent: &abp {kind: abp, draws: 10, stratified: true, candidates: 4, steps: 2, step_size: 0.2}}
  ebm:
    weights: {kind: point}
    latent: &ebm {<<: *abp, kind: energy_prior, prior_steps: 5, prior_step_size: 0.4}
  ssn: {weights: {kind: point}, latent: {kind: ssn, size: 10, draws: 16, stratified: true}}
  mixture: {weights: {kind: point}, latent: {kind: mixture, size: 8, stratified: true}}
  ebm_output: {of: base, refinement: {kind: energy, start: cold, draws: 10}, epoch_share: 0.5}

  bcvae: {weights: {kind: dropout, rate: 0.3, draws: 5}, latent: {<<: *cvae, draws: 5}}
  bgan: {weights: {kind: dropout, rate: 0.3, draws: 5}, latent: {<<: *gan, draws: 5}}
  babp: {weights: {kind: dropout, rate: 0.3, draws: 5}, latent: {<<: *abp, draws: 5}}
  bebm: {weights: {kind: dropout, rate: 0.3, draws: 5}, latent: {<<: *ebm, draws: 5}}
  ecvae: {of: bcvae, refinement: {kind: energy, start: warm}, epoch_share: 0.25}
  egan: {of: bgan, refinement: {kind: energy, start: warm}, epoch_share: 0.25}
  eabp: {of: babp, refinement: {kind: energy, start: warm}, epoch_share: 0.25}

  dual_head: {weights: {kind: point}, noise: {kind: attenuation, temperature: paper}}
  logit_noise: {weights: {kind: point}, noise: {kind: logit_noise}}
  kendall_gal: {weights: {kind: dropout, rate: 0.3, draws: 10}, noise: {kind: logit_noise}}
  consistency:
    weights: {kind: dropout, rate: 0.3, draws: 10}
    noise: {kind: attenuation, temperature: paper}
    taught: {kind: consistency, loss: cross_entropy}
  distilled: {of: bcvae, taught: {kind: distilled}, epoch_share: 0.25}

  # Section 3.1 with a free log T.
  dual_head_free: {weights: {kind: point}, noise: {kind: attenuation, temperature: free}}
  consistency_free:
    weights: {kind: dropout, rate: 0.3, draws: 10}
    noise: {kind: attenuation, temperature: free}
    taught: {kind: consistency, loss: cross_entropy}
  # The controls of the noise heads: one learnt level for all pixels. The first is that of kendall_gal.
  homoscedastic: {weights: {kind: dropout, rate: 0.3, draws: 10}, noise: {kind: logit_noise, homoscedastic: true}}
  logit_noise_homoscedastic: {weights: {kind: point}, noise: {kind: logit_noise, homoscedastic: true}}
  dual_head_homoscedastic: {weights: {kind: point}, noise: {kind: attenuation, temperature: paper, homoscedastic: true}}
  # The control of every epistemic map: md's network, with noise on its logits in place of dropout.
  white_noise: {of: md, weights: {kind: white_noise, deviation: 0.7}}
  # base with one readout, whose probability comes from the structure loss, as in the paper. It is for masks.
  base_paper_loss: {weights: {kind: point}, training: {probability_readout: false, edge_weight: 5}}
  # Section 5.1: training on smoothed masks.
  smoothed: {weights: {kind: point}, training: {label_smoothing: 0.02}}
  # Section 5.3: each pixel's label is smoothed by its own uncertainty. Its controls are smoothed and two_readouts.
  guided: {weights: {kind: point}, training: {guided_smoothing: 0.25}}
  two_readouts: {weights: {kind: point}, training: {probability_readout: true}}

recipes:
  demo:
    network:
      size: [64, 64]
      encoder: {kind: tiny, width: 8}
      decoder: {kind: midas, width: 12}
    training:
      epochs: 6
      batch_size: 8
      learning_rate: 0.005
      probability_readout: true
      schedule: one_cycle
      augment: {flip: true}
    tasks:
      depth: {training: {structure_weight: 0.25}}
      deblur:
        network: {size: null, tile: 512, encoder: {kind: slim, width: 12, blocks: 2}, decoder: null}
        training: {patch: [48, 48], pixel_loss: mse, structure_weight: 0, learning_rate: 0.003}
    variants:
      volumes:
        network: {size: null, tile: 64, encoder: {kind: unet, width: 8}, decoder: {kind: unet, width: 8}}
        training: {patch: [32, 32], min_steps: 120, learning_rate: 0.02}
  laptop:
    network:
      size: [280, 280]
      encoder: &dinov2
        kind: pretrained
        name: facebook/dinov2-small
        revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
        frozen: true
      decoder: {kind: tokens, width: 96}
    training:
      epochs: 10
      min_steps: 400
      batch_size: 8
      learning_rate: 0.002
      weight_decay: 0.05
      structure_weight: 4
      probability_readout: true
      schedule: one_cycle
      augment: {flip: true}
    tasks:
      sod: # each image has one mask, and the evidence that suits LIDC would let z collapse
        methods: {cvae: &more_evidence {latent: {evidence: 1000}}, bcvae: *more_evidence}
      binary: {training: {edge_weight: 0}} # edge weights would fatten thin structures
      multiclass:
        network: {size: [364, 476]}
        training: {batch_size: 4, learning_rate: 0.003, structure_weight: 1}
      cod:
        network: {size: [476, 476]} # camouflaged animals are small, and need more tokens
        training: {epochs: 14}
      depth:
        network: {size: [238, 322], decoder: {kind: light, width: 64}}
        training: {epochs: 10, structure_weight: 0.25, variance_folds: 2}
      deblur:
        network: {size: null, tile: 512, encoder: {kind: slim, width: 24, blocks: 3}, decoder: null}
        training:
          epochs: 400
          learning_rate: 0.001
          gradient_clip: 0.5 # a noise head weights some patches so heavily that training otherwise diverges
          patch: [64, 64]
          pixel_loss: mse
          structure_weight: 0
          augment: {turn: true, swap_colours: true, reblur: 0.3}
    variants:
      280px: {network: {size: [280, 280]}, training: {epochs: 10}} # as for sod, at a quarter of cod's cost
      photographs: # for deblurring, from many pairs
        training: {epochs: 100, learning_rate: 0.0015, gradient_clip: 0.003, pixel_loss: psnr, augment: {reblur: 0}}
      patches: # for thin structures: the images keep their own size
        network: {size: null, tile: 140, decoder: {kind: fine, width: 96}}
        training: {patch: [140, 140], min_steps: 500, batch_size: 6, learning_rate: 0.005, structure_weight: 1}
  quick: # for studies of many trainings
    network:
      size: [224, 224]
      encoder: {<<: *dinov2, int8_cache: true}
      decoder: {kind: tokens, width: 96}
    training:
      epochs: 6
      min_steps: 300
      batch_size: 8
      learning_rate: 0.002
      weight_decay: 0.05
      structure_weight: 4
      schedule: one_cycle
    tasks:
      sod: # chosen on validation images. The IoU term sharpens a single readout, so both must be strong
        methods: {guided: {training: {guided_smoothing: 3}}, smoothed: {training: {label_smoothing: 0.25}}}
    variants:
      whole: {training: {epochs: 3, probability_readout: true, validation_fraction: 0.006}}
      one-readout: {training: {probability_readout: false}}
  duts:
    network:
      size: [280, 280]
      encoder: *dinov2
      decoder: {kind: tokens, width: 128}
    training:
      epochs: 4
      follow_up_steps: 300
      batch_size: 8
      learning_rate: 0.002
      weight_decay: 0.05
      structure_weight: 4
      probability_readout: true
      schedule: one_cycle
      validation_fraction: 0.03
  shipped:
    network:
      size: [392, 392]
      encoder: {<<: *dinov2, int8_cache: true}
      decoder: {kind: tokens, width: 128}
    training:
      epochs: 4
      batch_size: 8
      learning_rate: 0.002
      weight_decay: 0.05
      structure_weight: 4
      probability_readout: true
      schedule: one_cycle
      validation_fraction: 0.03
    tasks: # these two have far fewer images
      cod:
        network: {size: [476, 476], decoder: {kind: tokens, width: 96}}
        training: {epochs: 14, validation_fraction: 0.1, augment: {flip: true}}
      depth:
        network: {size: [308, 406], encoder: {int8_cache: false}, decoder: {kind: tokens, width: 96, attention: true}}
        training: {epochs: 12, structure_weight: 0.25, variance_folds: 2, validation_fraction: 0.08, augment: {flip: true}}
  camvid:
    network:
      size: [504, 672]
      encoder: {kind: pretrained, name: facebook/dinov2-base, revision: f9e44c814b77203eaa57a6bdbbd535f21ede1415, frozen: true}
      decoder: {kind: tokens, width: 96}
    training:
      epochs: 6
      batch_size: 4
      learning_rate: 0.003
      weight_decay: 0.05
      schedule: one_cycle
      validation_fraction: 0.04
    tasks:
      multiclass: {methods: {md: &five_draws {weights: {draws: 5}}, kendall_gal: *five_draws}}
  lidc:
    network:
      size: [64, 64]
      encoder: {kind: unet, width: 32}
      decoder: {kind: unet, width: 32}
    training:
      epochs: 4
      batch_size: 32
      learning_rate: 0.004
      weight_decay: 0.05
      gradient_clip: 1
      probability_weight: 10
      schedule: one_cycle
      augment: {flip: true, turn: true}
    tasks:
      binary: {training: {edge_weight: 0}}
    variants:
      long: {training: {epochs: 12}}
  scans: # for volumes, and for rasters with any bands
    network:
      tile: 256
      encoder: {kind: unet, width: 32}
      decoder: {kind: unet, width: 32}
    training:
      epochs: 12
      min_steps: 4000
      batch_size: 24
      patch: [96, 96]
      learning_rate: 0.004
      weight_decay: 0.05
      gradient_clip: 1
      schedule: one_cycle
      augment: {flip: true, colour: 0.1}
    tasks:
      binary: {training: {edge_weight: 0}, methods: &unscaled {tta: {weights: {scales: [1]}}}}
      multiclass: {methods: *unscaled}
      depth: {training: {structure_weight: 0.25}}
  module: # for denseuq.train with a module of your own
    network:
      size: [256, 256]
      encoder: {kind: module}
    training:
      epochs: 10
      min_steps: 400
      batch_size: 8
      learning_rate: 0.001
      weight_decay: 0.05
      schedule: one_cycle
      augment: {flip: true}
    tasks:
      binary: {training: {edge_weight: 0}}
      depth: {training: {structure_weight: 0.25}}
      deblur:
        network: {size: null, tile: 512}
        training: {patch: [64, 64], pixel_loss: mse, structure_weight: 0}
  paper: &paper
    network: &paper_network
      size: [480, 480]
      encoder: {kind: resnet, name: timm/resnet50.tv_in1k, revision: 78f3ecfdb38e06d9b8397f662e7ab8fee96026fa}
      decoder: &paper_decoder {kind: midas, width: 256, dilations: [3, 6, 12, 18]}
      latent_networks: paper
    training: &paper_training
      epochs: 30
      batch_size: 8
      learning_rate: 1.5e-4 # the manual's departures.md compares it with the authors' constant 2.5e-5
      schedule: one_cycle
      probability_readout: false
      validation_fraction: 0.02
      augment: {flip: true, crop: 0.1, rotate: 15, colour: 0.3}
    tasks:
      depth:
        network: {size: [480, 640], decoder: {dilations: [1]}}
        training:
          learning_rate: 1.0e-4
          schedule: constant
          patch: [416, 544]
          augment: {crop: 0, rotate: 2.5, colour: 0.1}
      deblur:
        network: {size: null, tile: 1280, encoder: {kind: deepdeblur, width: 64, blocks: 19}, decoder: null}
        training:
          epochs: 200
          batch_size: 4
          learning_rate: 5.0e-5
          schedule: constant
          patch: [256, 256]
          pixel_loss: mse
          structure_weight: 0
          augment: {turn: true, swap_colours: true, crop: 0, rotate: 0, colour: 0}
    variants:
      imagenet-nyu: {}
      imagenet-kitti:
        network: {size: [352, 1216], depth_unit: 8}
        training: &kitti {patch: [352, 704], augment: {rotate: 1}}
      midas-nyu:
        network:
          encoder: &midas
            kind: midas
            name: https://github.com/isl-org/MiDaS/releases/download/v2_1/midas_v21_384.pt
            sha256: f6b980704cfd7259c7cc2b058c2f160159c55e84b3b6c08331b4156a84629f70
        training: {learning_rate: 2.5e-5}
      midas-kitti:
        network: {size: [352, 1216], depth_unit: 8, encoder: *midas}
        training: {<<: *kitti, learning_rate: 2.5e-5}
      mprnet:
        network: {encoder: {kind: mprnet, width: 96, blocks: 8}}
        training: {batch_size: 16, learning_rate: 2.0e-4, schedule: one_cycle, pixel_loss: charbonnier, structure_weight: 0.05}
  paper-tables: *paper
  paper-small:
    network: &small_network {<<: *paper_network, size: [224, 224], decoder: {<<: *paper_decoder, width: 32}}
    training: &small_training {<<: *paper_training, epochs: 12, validation_fraction: 0.1}
  paper-small-duts:
    network: *small_network
    training: {<<: *small_training, epochs: 4, validation_fraction: 0.02}

# Folders of your own, such as mine: {path: /photos/labelled}. A study then names them under `tasks`.
datasets: {}

# Generated data sets, with known label noise. The manual's reference/datasets.md describes them.
scenes:
  salient-scenes-train: {count: 320, seed: 1, camouflage: 0.1}
  salient-scenes-test: {count: 48, seed: 2, camouflage: 0.1}
  camouflaged-scenes-train: {count: 320, seed: 3, camouflage: 0.8}
  camouflaged-scenes-test: {count: 48, seed: 4, camouflage: 0.8}
  class-scenes-train: {kind: classes, count: 320, seed: 9}
  class-scenes-test: {kind: classes, count: 32, seed: 10}
  depth-scenes-train: {kind: depth, count: 320, seed: 5}
  depth-scenes-test: {kind: depth, count: 32, seed: 6}
  blurred-scenes-train: {kind: blur, count: 320, seed: 7}
  blurred-scenes-test: {kind: blur, count: 32, seed: 8}
  volume-scenes-train: {kind: volumes, count: 24, seed: 12, side: 32, ambiguous: 0.8, label_rate: 0.8}
  volume-scenes-test: {kind: volumes, count: 8, seed: 13, side: 32, ambiguous: 0.8, label_rate: 0.8}
  shaken-photographs: {kind: blur, photographs: DUTS-TR, count: 1000, seed: 11}

scoring:
  patches: {superpixels: 200}
  bootstrap: 1000
  gallery: 5

# What `snakemake claims` varies. The manual's reference/claims.md explains these two blocks.
experiments:
  images: 100
  percents: [25]
  same_epochs: [25]
  draws: [1, 2, 5, 10, 20]
  few_images: 200
  labelled_share: 0.0625
  corruptions:
    noise: [0.05, 0.12, 0.25]
    blur: [0.005, 0.012, 0.025]
    jpeg: [25, 10, 4]
    contrast: [0.4, 0.2, 0.08]

# The bounds behind each verdict. Fix them before the runs.
claims:
  method: md
  variance_method: kendall_gal
  seeds: 3
  accuracy_kept: 0.01
  accuracy_lead: 0.002
  auroc_lead: 0.002
  boundary_share: 0.5
  boundary_density: 2
  change: 0.1
  precision_gain: 0.005
  collapse: 0.1
  head_correlation: 0.8
  total_correlation: 0.9
  epistemic_correlation: 0.8
  size_factor: 2
  calibration_gain: 0.02
