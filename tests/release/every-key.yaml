# Every key of release f3435ee but `cluster`, which its profile sets. The study `mini` is the one in the archive.
study: mini
data: data
cache: cache
keep_maps: false
tracking: false
checkpoint_minutes: 5

studies:
  mini:
    methods: [md]
    seeds: [0]
    threads: 1
    limit: {train: 10, test: 3}
    blocks: 10
    tasks:
      sod: {train: masks-train, test: [masks-test], methods: [base, md]}
      multiclass: {train: classes-train, test: [classes-test]}
      depth: {train: depth-train, test: [depth-test]}
    experiments:
      seeds: [0]
      compared: {sod: [md]}
      shift: {sod: [md], multiclass: [md]}
  other:
    recipe: mini
    methods: [base]
    seeds: [0, 1]
    blocks: 10
    tasks:
      cod: [{train: mine, test: [masks-test]}, {variant: frozen, train: mine, test: [masks-test]}]
      depth: {variant: midas, train: mine, test: [depth-test]}
      deblur: {train: blur-train, test: [blur-test]}
      binary: {variant: module, train: masks-train, test: [masks-test]}
    experiments:
      size: {cod: [md]}
      label_noise: {cod: [md]}
      draws: {cod: [md]}
      labels: {cod: [md]}
      shifted_to: {cod: [masks-train]}
      unknown: {cod: [md]}
      unknown_in: {cod: [masks-test]}

methods:
  base: {weights: {kind: point, snapshots: 2}}
  md: {weights: {kind: dropout, rate: 0.3, draws: 3}}
  de: {weights: {kind: decoders, members: 2}}
  se: {of: base, weights: {kind: snapshots}}
  masksembles: {weights: {kind: masks, rate: 0.3, masks: 2}}
  ensemble: {of: base, weights: {kind: members, members: 2}}
  tta: {of: base, weights: {kind: views, scales: [1, 1.5]}}
  jitter: {weights: {kind: plugin, module: denseuq_jitter, draws: 3, options: {strength: 0.3}}}
  cvae: {weights: {kind: point}, latent: {kind: cvae, size: 2, draws: 3, evidence: 100, annealing: 0.3}}
  cgan: {weights: {kind: point}, latent: {kind: gan, size: 2, draws: 3, weight: 0.1, candidates: 2}}
  abp: {weights: {kind: point}, latent: {kind: abp, size: 2, draws: 3, evidence: 30, steps: 2, step_size: 0.4}}
  ebm:
    weights: {kind: point}
    latent: {kind: energy_prior, size: 2, draws: 3, steps: 2, candidates: 2, prior_steps: 2, prior_step_size: 0.4}
  ebm_output: {of: base, refinement: {kind: energy, start: cold, steps: 2, step_size: 0.3, draws: 2}, epoch_share: 0.5}
  kendall_gal: {weights: {kind: dropout, rate: 0.3, draws: 3}, noise: {kind: logit_noise, samples: 4}}
  consistency:
    weights: {kind: dropout, rate: 0.3, draws: 3}
    noise: {kind: attenuation, temperature: free}
    taught: {kind: consistency, loss: ssim, weight: 5, draws: 2}
  distilled: {of: md, taught: {kind: distilled}}
  laplace: {of: base, weights: {kind: laplace, draws: 3, evidence: 1, prior_precision: 100}}
  white_noise: {of: md, weights: {kind: white_noise, deviation: 0.7, draws: 3}}
  ssn: {weights: {kind: point}, latent: {kind: ssn, size: 2, draws: 4, stratified: true, evidence: 30, samples: 4}}
  mixture: {weights: {kind: point}, latent: {kind: mixture, size: 2, stratified: true}}
  homoscedastic: {weights: {kind: point}, noise: {kind: logit_noise, homoscedastic: true}}
  smoothed: {weights: {kind: point}, training: {label_smoothing: 0.02}}

recipes:
  mini:
    network:
      size: [32, 32]
      encoder: {kind: tiny, width: 4}
      decoder: {kind: midas, width: 4, dilations: [1, 2]}
      latent_networks: small
    training:
      epochs: 3
      batch_size: 4
      learning_rate: 0.005
      min_steps: 6
      micro_batch: 4
      structure_weight: 1
      probability_readout: true
      follow_up_steps: 4
      critic_rate: 0.4
      weight_decay: 0.01
      gradient_clip: 10
      schedule: one_cycle
      validation_fraction: 0.2
      precision: float32
      augment: {flip: true}
    tasks:
      sod: {methods: {cvae: {latent: {evidence: 300}}}}
      binary: {training: {edge_weight: 0, probability_weight: 2}}
      depth: {network: {depth_unit: 2, decoder: {kind: light, width: 8}}, training: {variance_folds: 2}}
      deblur:
        network: {size: null, tile: 256, encoder: {kind: slim, width: 4, blocks: 2}, decoder: null}
        training:
          patch: [32, 32]
          pixel_loss: charbonnier
          structure_weight: 0
          augment: {turn: true, swap_colours: true, reblur: 0.3, crop: 0.1, rotate: 5, colour: 0.1}
    variants:
      frozen:
        network:
          encoder: {kind: pretrained, name: vit, revision: main, layers: [1, 2, 3, 4], frozen: true, int8_cache: false}
          decoder: {kind: tokens, width: 8}
      unet: {network: {encoder: {kind: unet, width: 4}, decoder: {kind: unet, width: 4}}}
      module:
        network:
          encoder: {kind: module, factory: "denseuq_net:build", options: {width: 4}, trunk: "1", mean: [0.5], std: [0.25]}
          decoder: null
      midas:
        network:
          variant: midas
          encoder: {kind: midas, name: midas.pt, sha256: "00", blocks: [1, 1, 1, 1], width: 8}
          decoder: {kind: midas, width: 8, dilations: [1]}
        training: {percent: 50, same_epochs: true, label_smoothing: null}

datasets:
  mine: {path: elsewhere/mine, depth_scale: 1000}

scenes:
  masks-train: {kind: masks, count: 12, seed: 1, side: 40, camouflage: 0.1, ambiguous: 0.4, label_rate: 0.5}
  masks-test: {count: 3, seed: 2, side: 40}
  classes-train: {kind: classes, count: 12, seed: 8, side: 40}
  classes-test: {kind: classes, count: 3, seed: 9, side: 40}
  shaken: {kind: blur, photographs: mine, count: 2, seed: 10}
  depth-train: {kind: depth, count: 10, seed: 3, side: 40}
  depth-test: {kind: depth, count: 3, seed: 4, side: 40}
  blur-train: {kind: blur, count: 10, seed: 5, side: 40}
  blur-test: {kind: blur, count: 3, seed: 6, side: 40}

scoring:
  patches: {superpixels: 20, square: 8}
  thresholds: [0.5, 0.5]
  colour_bound: 0.05
  bootstrap: 20
  gallery: 1

experiments:
  images: 2
  percents: [50]
  same_epochs: [50]
  labelled_share: 0.5
  draws: [2]
  corruptions: {noise: [0.1], blur: [0.02], jpeg: [10], contrast: [0.4]}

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
  calibration_gain: 0.02
