# What no record can say of each study. `python scripts/study_pages.py` puts it on the study's page.
# The first sentence of `about` also stands in the index. Give no figure here, since nothing would check it.

laptop:
  about: >-
    This study compares nearly all methods and controls on salient objects, and runs the experiments on shift, on the
    size of the training set and on the number of draws. Only this part of what `params.yaml` lists for it is published.
  caveats:
    - >-
      Snakemake did not run the jobs on the GPU, which are the trainings, the further seeds and the experiment on size.
      A small script started the same jobs there.
    - &sample >-
      Our samples were drawn beforehand from third parties' copies of the data sets, and the manifests give the hash of
      each file. The study draws other images from the full downloads, so run it afresh rather than extend it.
    - &latent >-
      The settings of the latent variable methods were chosen on LIDC's validation patients, after short trainings.
    - Only the `evidence` of `cvae` and `bcvae` was then tuned for salient objects.
    - &gan >-
      `cgan` trains on the best of several draws, which the paper's GAN does not, and its discriminator is near chance.
      So its rows say little about adversarial training.
    - &errors >-
      A method that makes more errors finds them more easily, so compare error APs only at a like accuracy. Mean F
      averages over all thresholds, and so penalises the soft masks of the methods whose draws differ most.
    - >-
      The experiment on shift has an earlier measure of an image's novelty, which flags more images than today's. The
      cards of the ready models have today's.
paper-small:
  about: >-
    This study fine-tunes the paper's network with the paper's loss and augmentation, made small enough for a CPU. It
    has fewer pixels, channels and epochs than the paper, and cannot say how much of its gap to the paper each explains.
  caveats:
    - *sample
    - >-
      These runs start from other ImageNet weights than the paper's, and have a higher peak learning rate than the
      recipe has today.
    - The generative methods have the paper's networks, but our settings for their latent variable.
camouflage:
  about: >-
    This study compares the paper's methods, some newer ones and two controls on camouflaged objects. It has fewer
    pixels than the ready model in `shipped`, and so is less accurate.
  caveats:
    - *sample
    - &shrunk Our copies of the camouflaged images were shrunk.
    - *latent
    - >-
      Each image here has only one mask, and with those settings the latent variable of `cvae` collapses. `cvae_1000`
      has the `evidence` that was chosen for salient objects.
    - *errors
shipped:
  about: >-
    This study trains the ready models `salient` and `camouflaged`. It is a better recipe and not a reproduction, since
    its encoder saw far more images than the paper's.
  caveats:
    - The scales of novelty of both models were fitted again outside Snakemake, as their cards say.
    - >-
      The camouflaged images are a sample that was drawn beforehand from a third party's copy, and were shrunk. The full
      downloads give other images.
shipped-depth:
  about: This study trains the ready model `depth`.
  caveats:
    - >-
      Our copy of NYUv2 is a third party's. Its depths are inpainted, and were rebuilt from a copy with coarse steps.
regression:
  about: >-
    This study compares methods on depth and on deblurring. The variant `photographs` learns to deblur from photographs
    that were shaken artificially.
  caveats:
    - *sample
    - In our copy of NYUv2 the training frames were shrunk, and all depths are inpainted and have coarse steps.
    - >-
      Our images of GoPro are small crops, and those for training all come from one scene. A network this small barely
      deblurs them.
    - >-
      The validation images were drawn without regard to the scenes. That does not touch a network's test scores, but
      its calibrators were fitted to neighbours of its training frames.
    - >-
      The recipe for deblurring was chosen on validation images of the training scene. Without its gradient clip,
      `dual_head` diverged.
lidc:
  about: >-
    This study asks whether the maps and samples follow the disagreement of four radiologists on lung nodules. The
    variant `long` trains for more epochs, which we chose on the validation patients.
  caveats:
    - >-
      The slices are a third party's copy of LIDC-IDRI. Other papers have other crops and another split, so their scores
      are only a guide.
    - >-
      In the variant `unet`, the samples of the methods without a latent variable repeat each draw's own mask. Today
      those methods give level sets, as in `long`, and their GED is far lower.
    - *latent
    - *gan
camvid:
  about: >-
    This study repeats Kendall and Gal's comparison on street scenes, and looks for objects that a model has never seen.
    Those are the objects of RoadAnomaly, and classes of CamVid that were left out of a training.
  caveats:
    - >-
      The test frames come from only two drives. The intervals resample stretches of those, and say nothing of other
      drives.
    - Our copy of RoadAnomaly was shrunk to half its width and height, and most of its objects are large.
    - >-
      The map of novelty was chosen on validation frames, with other classes left out than those here. An earlier design
      was chosen with people and fences among them.
hippocampus:
  about: >-
    This study segments MRI volumes, and asks whether the maps find wrong voxels and failed cases. Here `tta` averages
    the three planes of one network.
  caveats:
    - >-
      The data set does not name its subjects. We took each two neighbouring cases for one person's two sides, since
      their volumes correlate, and kept them on one side of the split.
    - &queue Compare the AURCs of cases only within a row, since a more accurate method has less to find.
cases:
  about: This study asks whether sampling earns its cost when whole photographs are ranked, measured and bounded.
  caveats:
    - *sample
    - *queue
labels:
  about: This study trains with few masks or with scribbles, and asks whether uncertainty helps to save labels.
  caveats:
    - *sample
    - Training on pseudo-labels also hides blocks of each image, so some of its gain may come from that.
more-data:
  about: >-
    This study asks whether the epistemic map is what more data would change. It compares methods that saw few
    photographs with networks that saw all of DUTS-TR.
calibration:
  about: >-
    This study tests calibration during training, as in the paper's section 5.3. All methods but `two_readouts` have the
    paper's single readout.
  caveats:
    - The strengths of both kinds of smoothing were chosen by the NLL on the validation images.
    - The experiment on shift ran with only the severest strength of each corruption.
    - Smoothing softens the masks, which lowers mean F even where Dice stays as it is.
