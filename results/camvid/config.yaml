study: camvid
studies:
  camvid:
    recipe: camvid
    methods: [base, md, logit_noise, kendall_gal]
    seeds: [0, 1, 2]
    tasks:
      multiclass:
      - train: CamVid-train
        test: [CamVid-test]
    limit: {}
    threads: 1
    blocks: 20
    sampling_precision: bfloat16
    experiments:
      seeds: [0]
      compared: {}
      size: {}
      shift: {}
      label_noise: {}
      draws: {}
      unknown:
        multiclass: [base]
      left_out:
        multiclass: [base]
      more_data: {}
      labels: {}
      shifted_to: {}
      unknown_in:
        multiclass: [RoadAnomaly]
      left_out_classes:
        multiclass: [pedestrian, bicyclist, fence]
methods:
  base:
    weights: {kind: point, snapshots: 6}
  md:
    weights: {kind: dropout, rate: 0.3, draws: 10}
  de:
    weights: {kind: decoders, members: 5}
  se:
    of: base
    weights: {kind: snapshots}
  masksembles:
    weights: {kind: masks, rate: 0.3, masks: 4}
  ensemble:
    of: base
    weights: {kind: members, members: 5}
  ensemble3:
    of: base
    weights: {kind: members, members: 3}
  bootstrap:
    of: resampled
    weights: {kind: members, members: 5}
  resampled:
    weights: {kind: point, snapshots: 0}
    training: {resample: true}
  laplace:
    of: base
    weights: {kind: laplace, draws: 10, evidence: 1.0, prior_precision: 100.0}
  tta:
    of: base
    weights:
      kind: views
      scales: [0.8, 1.0, 1.2]
  cvae:
    weights: {kind: point, snapshots: 0}
    latent: {size: 8, draws: 10, stratified: true, kind: cvae, evidence: 30.0, annealing: 0.3}
  cgan:
    weights: {kind: point, snapshots: 0}
    latent: {size: 8, draws: 10, stratified: true, kind: gan, weight: 0.1, candidates: 4}
  abp:
    weights: {kind: point, snapshots: 0}
    latent: {size: 8, draws: 10, stratified: true, evidence: 30.0, steps: 2, step_size: 0.2,
      candidates: 4, kind: abp}
  ebm:
    weights: {kind: point, snapshots: 0}
    latent: {size: 8, draws: 10, stratified: true, evidence: 30.0, steps: 2, step_size: 0.2,
      candidates: 4, kind: energy_prior, prior_steps: 5, prior_step_size: 0.4}
  ssn:
    weights: {kind: point, snapshots: 0}
    latent: {size: 10, draws: 16, stratified: true, kind: ssn, evidence: 30.0, samples: 16}
  mixture:
    weights: {kind: point, snapshots: 0}
    latent: {size: 8, draws: 10, stratified: true, kind: mixture}
  ebm_output:
    of: base
    refinement: {kind: energy, start: cold, steps: 5, step_size: 0.3, draws: 10}
    epoch_share: 0.5
  bcvae:
    weights: {kind: dropout, rate: 0.3, draws: 5}
    latent: {size: 8, draws: 5, stratified: true, kind: cvae, evidence: 30.0, annealing: 0.3}
  bgan:
    weights: {kind: dropout, rate: 0.3, draws: 5}
    latent: {size: 8, draws: 5, stratified: true, kind: gan, weight: 0.1, candidates: 4}
  babp:
    weights: {kind: dropout, rate: 0.3, draws: 5}
    latent: {size: 8, draws: 5, stratified: true, evidence: 30.0, steps: 2, step_size: 0.2,
      candidates: 4, kind: abp}
  bebm:
    weights: {kind: dropout, rate: 0.3, draws: 5}
    latent: {size: 8, draws: 5, stratified: true, evidence: 30.0, steps: 2, step_size: 0.2,
      candidates: 4, kind: energy_prior, prior_steps: 5, prior_step_size: 0.4}
  ecvae:
    of: bcvae
    refinement: {kind: energy, start: warm, steps: 5, step_size: 0.3, draws: 10}
    epoch_share: 0.25
  egan:
    of: bgan
    refinement: {kind: energy, start: warm, steps: 5, step_size: 0.3, draws: 10}
    epoch_share: 0.25
  eabp:
    of: babp
    refinement: {kind: energy, start: warm, steps: 5, step_size: 0.3, draws: 10}
    epoch_share: 0.25
  dual_head:
    weights: {kind: point, snapshots: 0}
    noise: {homoscedastic: false, kind: attenuation, temperature: paper}
  logit_noise:
    weights: {kind: point, snapshots: 0}
    noise: {homoscedastic: false, kind: logit_noise, samples: 8}
  kendall_gal:
    weights: {kind: dropout, rate: 0.3, draws: 10}
    noise: {homoscedastic: false, kind: logit_noise, samples: 8}
  consistency:
    weights: {kind: dropout, rate: 0.3, draws: 10}
    noise: {homoscedastic: false, kind: attenuation, temperature: paper}
    taught: {kind: consistency, loss: cross_entropy, weight: 5.0, draws: 3}
  distilled:
    of: bcvae
    taught: {kind: distilled}
    epoch_share: 0.25
  dual_head_free:
    weights: {kind: point, snapshots: 0}
    noise: {homoscedastic: false, kind: attenuation, temperature: free}
  consistency_free:
    weights: {kind: dropout, rate: 0.3, draws: 10}
    noise: {homoscedastic: false, kind: attenuation, temperature: free}
    taught: {kind: consistency, loss: cross_entropy, weight: 5.0, draws: 3}
  homoscedastic:
    weights: {kind: dropout, rate: 0.3, draws: 10}
    noise: {homoscedastic: true, kind: logit_noise, samples: 8}
  logit_noise_homoscedastic:
    weights: {kind: point, snapshots: 0}
    noise: {homoscedastic: true, kind: logit_noise, samples: 8}
  dual_head_homoscedastic:
    weights: {kind: point, snapshots: 0}
    noise: {homoscedastic: true, kind: attenuation, temperature: paper}
  white_noise:
    of: md
    weights: {kind: white_noise, deviation: 0.7, draws: 10}
  base_paper_loss:
    weights: {kind: point, snapshots: 0}
    training: {probability_readout: false, edge_weight: 5}
  smoothed:
    weights: {kind: point, snapshots: 0}
    training: {label_smoothing: 0.02}
  guided:
    weights: {kind: point, snapshots: 0}
    training: {guided_smoothing: 0.25}
  two_readouts:
    weights: {kind: point, snapshots: 0}
    training: {probability_readout: true}
  cvae_1000:
    weights: {kind: point, snapshots: 0}
    latent: {size: 8, draws: 10, stratified: true, kind: cvae, evidence: 1000.0, annealing: 0.3}
recipes:
  camvid:
    network:
      size: [504, 672]
      encoder: {kind: pretrained, name: facebook/dinov2-base, revision: f9e44c814b77203eaa57a6bdbbd535f21ede1415,
        frozen: true}
      decoder: {kind: tokens, width: 96}
    training:
      epochs: 6
      batch_size: 4
      learning_rate: 0.003
      structure_weight: 1.0
      critic_rate: 0.4
      weight_decay: 0.05
      schedule: one_cycle
      validation_fraction: 0.04
      precision: auto
      augment: {flip: false, turn: false, swap_colours: false, reblur: 0.0, crop: 0.0,
        rotate: 0.0, colour: 0.0}
    tasks:
      multiclass:
        methods:
          md:
            weights: {draws: 5}
          kendall_gal:
            weights: {draws: 5}
    variants: {}
scenes:
  salient-scenes-train: {kind: masks, count: 320, seed: 1, side: 96, camouflage: 0.1,
    ambiguous: 0.4, label_rate: 0.5}
  salient-scenes-test: {kind: masks, count: 48, seed: 2, side: 96, camouflage: 0.1,
    ambiguous: 0.4, label_rate: 0.5}
  camouflaged-scenes-train: {kind: masks, count: 320, seed: 3, side: 96, camouflage: 0.8,
    ambiguous: 0.4, label_rate: 0.5}
  camouflaged-scenes-test: {kind: masks, count: 48, seed: 4, side: 96, camouflage: 0.8,
    ambiguous: 0.4, label_rate: 0.5}
  class-scenes-train: {kind: classes, count: 320, seed: 9, side: 96, camouflage: 0.0,
    ambiguous: 0.4, label_rate: 0.5}
  class-scenes-test: {kind: classes, count: 32, seed: 10, side: 96, camouflage: 0.0,
    ambiguous: 0.4, label_rate: 0.5}
  depth-scenes-train: {kind: depth, count: 320, seed: 5, side: 96, camouflage: 0.0,
    ambiguous: 0.4, label_rate: 0.5}
  depth-scenes-test: {kind: depth, count: 32, seed: 6, side: 96, camouflage: 0.0,
    ambiguous: 0.4, label_rate: 0.5}
  blurred-scenes-train: {kind: blur, count: 320, seed: 7, side: 96, camouflage: 0.0,
    ambiguous: 0.4, label_rate: 0.5}
  blurred-scenes-test: {kind: blur, count: 32, seed: 8, side: 96, camouflage: 0.0,
    ambiguous: 0.4, label_rate: 0.5}
  volume-scenes-train: {kind: volumes, count: 24, seed: 12, side: 32, camouflage: 0.0,
    ambiguous: 0.8, label_rate: 0.8}
  volume-scenes-test: {kind: volumes, count: 8, seed: 13, side: 32, camouflage: 0.0,
    ambiguous: 0.8, label_rate: 0.8}
  shaken-photographs: {kind: blur, count: 1000, seed: 11, side: 96, camouflage: 0.0,
    ambiguous: 0.4, label_rate: 0.5, photographs: DUTS-TR}
scoring:
  patches: {superpixels: 200}
  colour_bound: 0.05
  bootstrap: 1000
  gallery: 5
experiments:
  images: 100
  percents: [25]
  same_epochs: [25]
  draws: [1, 2, 5, 10, 20]
  corruptions:
    noise: [0.05, 0.12, 0.25]
    blur: [0.005, 0.012, 0.025]
    jpeg: [25, 10, 4]
    contrast: [0.4, 0.2, 0.08]
  few_images: 200
  labelled_share: 0.0625
claims: {method: md, variance_method: kendall_gal, seeds: 3, accuracy_kept: 0.01,
  accuracy_lead: 0.002, auroc_lead: 0.002, boundary_share: 0.5, boundary_density: 2.0,
  change: 0.1, precision_gain: 0.005, collapse: 0.1, head_correlation: 0.8, total_correlation: 0.9,
  epistemic_correlation: 0.8, size_factor: 2.0, calibration_gain: 0.02}
