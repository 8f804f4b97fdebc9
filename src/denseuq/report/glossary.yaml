# What the report says of each name. A term is explained wherever it stands in a heading or among a table's labels.
scores:
  mean F: The F-measure (beta squared 0.3) of each image, averaged over 256 thresholds and then over images.
  max F: The F-measure at the one threshold that is best for the whole set.
  adaptive F: The F-measure of each image at twice its map's mean.
  paper's F: The F-measure that the paper prints. It does not say whether that is the mean or the adaptive one.
  MAE: The mean absolute error between the predicted map and the mask.
  S: The structure measure, which compares the regions and the object of a map with the mask's.
  mean E: The enhanced alignment measure, averaged over 256 thresholds.
  weighted F: An F-measure that weighs each error by its place.
  Dice: Twice the overlap of prediction and truth, over the sum of their areas.
  Dice per case: The Dice of each case, averaged over the cases and over the classes other than the background.
  mean error: The mean distance of an image's expected Dice from its true Dice.
  IoU: Intersection over union, the overlap of prediction and truth over the area that either covers.
  mIoU: The intersection over union of each class, averaged over the classes.
  pixel accuracy: The share of labelled pixels whose class is right.
  precision: The share of the pixels that are predicted, or kept, that is right.
  recall: The share of the true pixels that is found.
  delta1: The share of depths within a factor of 1.25 of the truth.
  delta2: The share of depths within a factor of 1.25 squared of the truth.
  delta3: The share of depths within a factor of 1.25 cubed of the truth.
  AbsRel: The mean absolute error of a depth, as a share of the true depth.
  RMSE: The root mean square error.
  SILog: The scale-invariant error of the logarithm of the depth.
  PSNR: The peak signal-to-noise ratio, in decibels.
  gain on the input: The PSNR of the prediction less that of the blurred input.
  SSIM: The structural similarity of two images, which is 1 if they are equal.
  not aligned: The images that RealBlur's protocol could not lay onto their targets.
  ECE: The expected calibration error, the mean gap between a predicted probability and how often it comes true.
  ACE: The average calibration error. It is that gap for each class, with every bin of probability counting alike.
  NLL: The negative log-likelihood of the truth, per pixel.
  Brier: The mean squared error of the probabilities.
  CRPS: The continuous ranked probability score, an absolute error for a whole predicted distribution.
  within the: The share of true values in the predicted interval. It should equal that percentage.
  mean squared z: The mean of the squared error over the predicted variance. It should be 1.
  AUROC: The chance that a pixel or image that is sought scores above one that is not. A guess has 0.5.
  error AUROC: The chance that a wrong pixel is more uncertain than a right one. A guess has 0.5.
  AP: The average precision of finding what is sought. A guess has the share of such pixels.
  error AP: The average precision of finding the wrong pixels. A guess has the share of wrong pixels.
  AUSE: The area under the sparsification error, how much worse a map ranks the errors than the true errors do.
  AURC: The area under the risk-coverage curve, the mean error of what is kept as the most uncertain is dropped.
  PAvPU: The share of patches that is accurate and certain, or inaccurate and uncertain (the paper's Eq. 44).
  p(accurate|certain): The share of the certain patches that is accurate (Eq. 42).
  p(uncertain|inaccurate): The share of the inaccurate patches that is uncertain (Eq. 43).
  GED: The generalised energy distance between the model's samples and the annotators' masks.
  HM-IoU: The mean IoU once samples and annotators' masks are matched one to one.
  Dice between draws: The mean Dice between each two of a method's whole answers for one case.
  hardest fifth: The fifth of the cases that has the lowest expected Dice.
  real objects: The connected parts of a predicted class of which at least half is true.
  rank correlation: Spearman's correlation between two maps of an image, averaged over images.
  extent: The share of the image that a map covers, whatever its scale. It is the squared mean over the mean square.
  deviation: The standard deviation of a map over all pixels. A constant map has none.
  latent share: The share of the total uncertainty that comes from z.
  predicted edge: A control that is high near the outline of the prediction, and knows nothing else.
  predicted depth: A control that takes the farthest pixels to be the most uncertain.
  edge control: A map that is high near the outline of the prediction, and knows nothing else.
  random: A control that gives each pixel or image a random number.
  true error: The best map that is possible, since it reads the truth.
  stand-in: The entropy of one pass, which needs no epistemic head.
  best band: A control that is a Gaussian band around the predicted outline, at the width that scores best.
  control size: A control that reads only the size of the predicted object.
  risk: The mean share of an image's truth that a prediction set leaves out.
  the change: What a training on all the images changes in a prediction, beyond what another seed would, in bits.
  overturned: A pixel to which two trainings on all the images give one class, and a training on few another.

terms:
  level sets: The whole answers that come of cutting a method's mean probability at evenly spaced thresholds.
  expected Dice: The Dice that a model expects of its own mask, from its probabilities alone.
  total: All of the uncertainty, which is the entropy or the variance of the mean prediction.
  aleatoric: The uncertainty that is left within one draw of the weights. It stands for noise in the data.
  epistemic: The uncertainty that comes from the disagreement between draws of the weights.
  latent: The part of the aleatoric uncertainty that comes from the latent variable z.
  noise: What a noise head predicts, a variance or a temperature for each pixel.
  novelty: How far a place lies from everything in the training images. Above 1 it is unusual.
  joined: Novelty, raised by up to a quarter where the entropy is high.
  relative: The standard deviation of a depth, as a share of that depth.
  control: Something that could pass for the method, and that the method has to beat.
  teacher: The sampling method whose maps the distilled heads have learnt.
  weight spread: The mean of the epistemic map.
  latent spread: The mean of the latent map.
  KL: How far the CVAE's posterior over z lies from its prior, in nats. Near 0, z says nothing.
  discriminator accuracy: How often the GAN's discriminator tells a prediction from the truth. A guess has 0.5.
  energy gap: The difference in energy between what an energy model is trained on and what it samples.
  drift: How far the Langevin steps move what they sample.
  posterior gain: The share of the loss that z removes once it has seen the target. It is 0 if z says nothing.
  spread of z: The root mean square of the inferred z, which is 1 under the prior.
  smoothing: A calibrator that blends the probabilities towards equal ones.
  temperature: A number that divides the logits. As a calibrator, one such number for all pixels.
  logit: As a calibrator, a temperature that depends on the pixel's logit alone. It is the control of dense.
  dense: A calibrator whose temperature also depends on the uncertainty maps (the paper's section 5.3).
  variance: As a calibrator, one factor on every variance.
  peak: A map's highest mean over a window of an eighth of each side.
  per area: A map's mean over the area of the predicted object.
  per outline: A map's mean over the length of the predicted outline.
  adaptive: As a rule for sets, a threshold that is lower where the predicted object is small.
  margin: A control for sets that grows or shrinks the predicted mask evenly.
  uniform: A control for intervals that have one width, for depth as a share of the depth.
  pseudo-labels: Labels that an average of the network gives to pixels that have none. Weighted ones count by their certainty.
  smoothness: A loss that moves outlines to the image's edges, where pixels have no label.
  seed: The number that fixes a training's random choices.
  seeds: The number of trainings, each with other random choices.

# A method is one choice on each axis that it uses.
weights:
  point: One network.
  dropout: Dropout stays on when it predicts (Monte Carlo dropout).
  decoders: Several decoders share one encoder, which the paper calls a deep ensemble.
  masks: Fixed masks on the channels take the place of dropout (Masksembles).
  snapshots: Snapshots from one training form an ensemble.
  members: Separately trained networks form an ensemble.
  views: One network sees mirrored and rescaled views of the image (test-time augmentation).
  laplace: The last layers are drawn from a Laplace approximation.
  white_noise: A control, with white noise on the network's output in place of draws of its weights.
  plugin: A plugin perturbs the encoder's features.
latent:
  cvae: It draws a latent variable z, learnt as in a conditional variational autoencoder (CVAE).
  gan: It draws a latent variable z, learnt against a discriminator as in a generative adversarial network (GAN).
  abp: It draws a latent variable z, inferred in training by Langevin steps (alternating back-propagation, ABP).
  energy_prior: It draws a latent variable z from a learnt energy-based model (EBM).
  ssn: Its logits are one Gaussian with a low-rank covariance (a stochastic segmentation network).
  mixture: It gives a few whole answers, each with a probability.
noise:
  attenuation: A noise head learns to discount the loss where it expects an error.
  logit_noise: A noise head learns a variance of the output, as in Kendall and Gal.
refinement:
  energy: Langevin steps under a learnt energy refine the prediction.
taught:
  consistency: A consistency loss ties that head to the sampled aleatoric map.
  distilled: Further heads learn its sampled maps, so that it predicts in one pass.

# In a sentence, each of those choices goes by these words.
names:
  point: a plain network
  dropout: dropout
  decoders: a network with several decoders
  masks: Masksembles
  snapshots: a snapshot ensemble
  members: an ensemble
  views: test-time augmentation
  laplace: a Laplace approximation
  white_noise: white noise
  plugin: a plugin
  cvae: a CVAE
  gan: a GAN
  abp: ABP
  energy_prior: an energy-based prior
  ssn: a stochastic segmentation network
  mixture: a mixture of answers
  attenuation: a noise head
  logit_noise: a learnt variance
  energy: refinement by an energy
  consistency: a consistency loss
  distilled: a distilled network

encoders:
  tiny: a very small convolutional network
  unet: a small U-Net
  slim: a small deblurring network
  deepdeblur: the deblurring network DeepDeblur
  mprnet: the deblurring network MPRNet
  module: a module from outside this package
  midas: the pretrained depth network MiDaS
