"""These are the scores that the tables show for any task, each with its heading."""

from denseuq.metrics.unknown import SIZES
from denseuq.tasks.reporting import Column

OF_A_MAP = {
    "error_auroc": Column("error AUROC ↑"),
    "error_ap": Column("error AP ↑"),
    "ause": Column("AUSE ↓"),
    "aurc": Column("AURC ↓", decimals=4),
    "pavpu": Column("PAvPU ↑"),
    "p_accurate_certain": Column("p(accurate|certain) ↑"),
    "p_uncertain_inaccurate": Column("p(uncertain|inaccurate) ↑"),
}
DIAGNOSTICS = {
    "mean_uncertainty_epistemic": Column("weight spread", decimals=5),
    "mean_uncertainty_latent": Column("latent spread", decimals=5),
    "latent_share": Column("latent share"),
    "kl": Column("KL"),
    "discriminator_accuracy": Column("discriminator accuracy"),
    "energy_gap": Column("energy gap"),
    "output_energy_gap": Column("output energy gap"),
    "output_drift": Column("output drift"),
    "posterior_gain": Column("posterior gain"),
    "z_scale": Column("spread of z", decimals=2),
}
_WITH_ANNOTATORS = "correlation with the annotators' entropy:"
ANNOTATORS = {
    "ged": Column("GED ↓", "16 samples:"),
    "hm_iou": Column("HM-IoU ↑", "16 samples:"),
    "ged_control_levels": Column("GED ↓", "control, 16 level sets:"),
    "hm_iou_control_levels": Column("HM-IoU ↑", "control, 16 level sets:"),
    "annotator_correlation_aleatoric": Column("aleatoric ↑", _WITH_ANNOTATORS),
    "annotator_correlation_latent": Column("latent", _WITH_ANNOTATORS),
    "annotator_correlation_epistemic": Column("epistemic", _WITH_ANNOTATORS),
    "annotator_correlation_noise": Column("noise head", _WITH_ANNOTATORS),
    "annotator_correlation_control_edge": Column("control: predicted edge", _WITH_ANNOTATORS),
    "annotator_correlation_control_band": Column("control: best band", _WITH_ANNOTATORS),
    "annotator_correlation_control_object": Column("control: predicted object", _WITH_ANNOTATORS),
}
NOISE_HEAD = {
    "mean_uncertainty_noise": Column("mean", "noise head", 4),
    "deviation_noise": Column("deviation", "noise head", 4),
    "error_auroc_noise": Column("error AUROC ↑", "noise head"),
    "mean_uncertainty_aleatoric": Column("mean", "aleatoric", 4),
    "deviation_aleatoric": Column("deviation", "aleatoric", 4),
    "correlation_aleatoric_noise": Column("rank correlation ↑"),
}
IMITATION = {
    "correlation_teacher_total": Column("total ↑", "all pixels"),
    "correlation_teacher_epistemic": Column("epistemic ↑", "all pixels"),
    "correlation_uncertain_head": Column("epistemic head ↑", "uncertain pixels"),
    "correlation_uncertain_stand_in": Column("stand-in", "uncertain pixels"),
    "correlation_uncertain_resampled": Column("teacher, drawn again", "uncertain pixels"),
}
LOCATION = {
    "correlation_aleatoric_epistemic": Column("rank correlation of aleatoric and epistemic"),
    "boundary_area": Column("pixels", "share near the true outline:"),
    "boundary_share_aleatoric": Column("aleatoric", "share near the true outline:"),
    "boundary_share_epistemic": Column("epistemic", "share near the true outline:"),
    "extent_aleatoric": Column("aleatoric", "extent:"),
    "extent_epistemic": Column("epistemic", "extent:"),
    "precision": Column("all pixels", "precision:"),
    "precision_certain": Column("certain pixels", "precision:"),
}
LEVELS = {
    "mean_uncertainty_aleatoric": Column("mean aleatoric", decimals=5),
    "mean_uncertainty_epistemic": Column("mean epistemic", decimals=5),
}
RECOVERY = {
    "noisy_level": Column("mean on noisy pixels", decimals=4),
    "quiet_level": Column("mean elsewhere", decimals=4),
    "recovery_error": Column("error ↓"),
    "noise_auroc": Column("AUROC ↑"),
}
QUEUE = {
    "image_aurc": Column("expected Dice", "AURC of whole images ↓:", 4),
    "image_aurc_draws": Column("Dice between draws", "AURC of whole images ↓:", 4),
    "image_aurc_control_size": Column("control: smallest first", "AURC of whole images ↓:", 4),
    "image_aurc_control_random": Column("control: random", "AURC of whole images ↓:", 4),
    "image_aurc_control_error": Column("control: true Dice", "AURC of whole images ↓:", 4),
    "expected_dice": Column("mean", "expected Dice:"),
    "expected_dice_error": Column("mean error ↓", "expected Dice:"),
    "dice": Column("true Dice"),
}
CASES = {
    **{
        f"case_aurc_{kind}": Column(kind, "AURC of whole cases ↓:", 4)
        for kind in ("total", "aleatoric", "epistemic", "novelty")
    },
    "case_aurc_control_size": Column("control: smallest first", "AURC of whole cases ↓:", 4),
    "case_aurc_control_random": Column("control: random", "AURC of whole cases ↓:", 4),
    "case_aurc_control_error": Column("control: true Dice", "AURC of whole cases ↓:", 4),
    "case_dice": Column("Dice of a case ↑"),
}
INTERVALS = {
    "size_width_90": Column("from the maps", "width of the size's interval ↓:", 0),
    "size_width_90_control_constant": Column("control: constant", "width of the size's interval ↓:", 0),
    "size_hardest_90": Column("from the maps", "its coverage of the hardest fifth ↑:"),
    "size_hardest_90_control_constant": Column("control: constant", "its coverage of the hardest fifth ↑:"),
}
BOUNDS = {
    "dice_low_90": Column("from the maps", "mean bound on Dice ↑:"),
    "dice_low_90_control_constant": Column("control: constant", "mean bound on Dice ↑:"),
    "dice_hardest_90": Column("from the maps", "its coverage of the hardest fifth ↑:"),
    "dice_hardest_90_control_constant": Column("control: constant", "its coverage of the hardest fifth ↑:"),
}
OBJECTS = {
    "object_recall": Column("recall of objects ↑"),
    "false_objects": Column("false objects in a case ↓"),
    "object_auroc": Column("by probability", "AUROC of real objects ↑:"),
    "object_auroc_control_size": Column("control: by size", "AUROC of real objects ↑:"),
    "object_ece": Column("ECE ↓"),
}
UNKNOWN = {
    "unknown_auroc": Column("AUROC ↑"),
    "unknown_ap": Column("AP ↑"),
    "unknown_fpr": Column("false positives at 95% recall ↓"),
    **{f"unknown_ap_{size}": Column(size, "AP by the object's size ↑:") for size in SIZES},
}
CHANGE = {
    "change": Column("more data", "bits changed by:", 4),
    "change_of_seed": Column("another seed", "bits changed by:", 4),
    "overturned": Column("share of pixels overturned", decimals=4),
}
MATCHING_THE_CHANGE = {
    "change_share": Column("mean, as a share of the change", decimals=2),
    "change_correlation": Column("over pixels", "correlation with the change ↑:"),
    "change_image_correlation": Column("over images", "correlation with the change ↑:"),
    "change_ap": Column("AP of overturned pixels ↑"),
}
UNKNOWN_CONTROLS = {"control_centre": "control: middle of the image", "control_constant": "control: constant"}
# Each map's name, by the suffix that its scores have.
MAPS = {
    "_relative": "total, relative to the depth",
    "": "total",
    "_aleatoric": "aleatoric",
    "_epistemic": "epistemic",
    "_latent": "latent",
    "_noise": "noise head",
    "_novelty": "novelty",
    "_control_random": "control: random",
    "_control_edge": "control: predicted edge",
    "_control_depth": "control: predicted depth",
    "_control_error": "control: true error",
}
