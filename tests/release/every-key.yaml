# Every key of release fea731d but `cluster`, which its profile sets. The study `mini` is the one in the archive.
study: mini
data: data
cache: cache
keep_maps: true
tracking: false
checkpoint_minutes: 5

studies:
  mini:
    methods: [md]
    seeds: [0]
    threads: 1
    limit: {train: 10, test: 3}
    tasks:
      sod: {train: masks-train, test: [masks-test], methods: [base, md]}
      depth: {train: depth-train, test: [depth-test]}
      deblur: {train: blur-train, test: [blur-test]}
    experiments:
      seeds: [0]
      compared: {sod: [md]}
      size: {sod: [md]}
      shift: {sod: [md]}
      label_noise: {sod: [md]}
      draws: {sod: [md]}
      shifted_to: {sod: []}
  other:
    methods: [base]
    seeds: [0, 1]
    blocks: 10
    tasks:
      cod: [{train: mine, test: [masks-test]}, {variant: frozen, train: mine, test: [masks-test]}]
      depth: {variant: midas, train: mine, test: [depth-test]}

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
  cgan: {weights: {kind: point}, latent: {kind: gan, size: 2, draws: 3, weight: 0.1}}
  abp: {weights: {kind: point}, latent: {kind: abp, size: 2, draws: 3, evidence: 30, steps: 2, step_size: 0.4}}
  ebm: {weights: {kind: point}, latent: {kind: energy_prior, size: 2, draws: 3, evidence: 30, steps: 2, step_size: 0.4}}
  ebm_output: {of: base, refinement: {kind: energy, start: cold, steps: 2, step_size: 0.3, draws: 2}, epoch_share: 0.5}
  kendall_gal: {weights: {kind: dropout, rate: 0.3, draws: 3}, noise: {kind: logit_noise, samples: 4}}
  consistency:
    weights: {kind: dropout, rate: 0.3, draws: 3}
    noise: {kind: attenuation, temperature: free}
    taught: {kind: consistency, loss: ssim, weight: 5, draws: 2}
  distilled: {of: md, taught: {kind: distilled}}
  smoothed: {weights: {kind: point}, training: {label_smoothing: 0.02}}

recipes:
  mini: &mini
    network:
      size: [32, 32]
      encoder: {kind: tiny, width: 4}
      decoder: {kind: midas, width: 4, dilations: [1, 2]}
    training:
      epochs: 3
      batch_size: 4
      learning_rate: 0.005
      structure_weight: 1
      follow_up_steps: 4
      critic_rate: 0.4
      weight_decay: 0.01
      gradient_clip: 10
      schedule: one_cycle
      validation_fraction: 0.2
      precision: float32
      augment: {flip: true}
    tasks:
      depth: {network: {depth_unit: 2, decoder: {kind: light, width: 8}}}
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
          encoder: {kind: pretrained, name: vit, revision: main, layers: [1, 2, 3, 4], frozen: true}
          decoder: {kind: tokens, width: 8}
      midas:
        network:
          variant: midas
          encoder: {kind: midas, name: midas.pt, sha256: "00", blocks: [1, 1, 1, 1], width: 8}
          decoder: {kind: midas, width: 8, dilations: [1]}
        training: {percent: 50, label_smoothing: null}
  other: *mini

datasets:
  mine: {path: elsewhere/mine, depth_scale: 1000}

scenes:
  masks-train: {kind: masks, count: 12, seed: 1, side: 40, camouflage: 0.1, ambiguous: 0.4, label_rate: 0.5}
  masks-test: {count: 3, seed: 2, side: 40}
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
  draws: [2]
  corruptions: {noise: [0.1], blur: [0.02], jpeg: [10], contrast: [0.4]}

claims:
  method: md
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
