"""These are our own claims on whole cases. The paper judges its maps only pixel by pixel."""

from collections.abc import Iterator
from functools import partial

from denseuq.report.results import BySeed
from denseuq.report.verdicts import Claim, Comparison, Reading, Scores, control, needs
from denseuq.report.wording import Words, difference, ratio

OURS = "Ours, on whole cases"
CONSTANT = "one interval for all cases"
SAMPLING = {"Dropout": "md", "An ensemble": "ensemble", "Test-time augmentation": "tta", "A latent variable": "cvae"}


def _lower(statistic: str, words: Words, values: BySeed, bound: float) -> Reading:
    """Return a reading that says that a ratio is below a bound."""
    return Reading(statistic, words, values, below=bound, null=1)


def _queue_against(score: Scores, method: str, rival: str, order: str, bound: float) -> Reading:
    """Return a reading that says that the expected Dice orders the cases better than a control does."""
    subject = f"AURC of {method}'s cases by expected Dice"
    share = score("image_aurc", method) / score(f"image_aurc_control_{rival}", method)
    return _lower(f"{subject}, over that {order}", ratio(f"the {subject}", f"that {order}"), share, bound)


def _finds_failures(score: Scores) -> Iterator[Comparison]:
    for method in score.methods_with("dice_low_90"):
        reading = _queue_against(score, method, "random", "at random", 1 - score.bounds.change)
        yield needs(reading, denial=f"the expected Dice of {method} does not find the cases that failed")
        yield control(_queue_against(score, method, "size", "with the smallest first", 1))


def _draws_find_more(score: Scores) -> Iterator[Comparison]:
    for method in (method for method in score.methods_with("image_aurc_draws") if method != "base"):
        subject = f"AURC of {method}'s cases by the Dice between draws"
        words = ratio(f"the {subject}", "that by expected Dice")
        share = score("image_aurc_draws", method) / score("image_aurc", method)
        reading = _lower(f"{subject}, over {words.reference}", words, share, 1 - score.bounds.calibration_gain)
        yield needs(reading, denial=f"the Dice between {method}'s draws finds failures no better than expected Dice")


def _narrower(score: Scores) -> Iterator[Comparison]:
    for method in score.methods_with("size_width_90"):
        subject = f"width of {method}'s intervals"
        words = ratio(f"the {subject}", "that of a constant one")
        share = score("size_width_90", method) / score("size_width_90_control_constant", method)
        reading = _lower(f"{subject} over {words.reference}", words, share, 1 - score.bounds.change)
        yield needs(reading, denial=f"the maps of {method} do not narrow the interval of a size")


def _higher_bounds(score: Scores) -> Iterator[Comparison]:
    for method in score.methods_with("dice_low_90"):
        subject = f"mean bound on {method}'s Dice"
        words = difference(f"the {subject}", "one bound for all")
        lead = score("dice_low_90", method) - score("dice_low_90_control_constant", method)
        reading = Reading(f"{subject} less {words.reference}", words, lead, score.bounds.accuracy_lead, null=0)
        yield needs(reading, denial=f"the maps of {method} do not raise the bound on a case's Dice")


def _real_objects(score: Scores) -> Iterator[Comparison]:
    for method in score.methods_with("object_auroc"):
        subject = f"AUROC of {method}'s real objects by probability"
        words = difference(f"the {subject}", "that by size")
        lead = score("object_auroc", method) - score("object_auroc_control_size", method)
        reading = Reading(f"{subject} less {words.reference}", words, lead, score.bounds.auroc_lead, null=0)
        yield needs(reading, denial=f"the probability of {method}'s objects tells real ones no better than their size")


def _earns_its_cost(score: Scores, method: str) -> Iterator[Comparison]:
    if method not in score.methods_with("size_width_90"):
        return
    for metric, name in ("size_width_90", "width of the size's interval"), ("image_aurc", "AURC of whole cases"):
        words = ratio(f"the {name} of {method}", "that of base")
        share = score(metric, method) / score(metric, "base")
        reading = _lower(f"{name} of {method} over base's", words, share, 1 - score.bounds.change)
        yield needs(reading, denial=f"the {name} is no lower with {method} than with a plain network")


CLAIMS = [
    Claim("The expected Dice finds the cases that failed", OURS, "the smallest first", _finds_failures, False),
    Claim("The Dice between draws finds them better", OURS, "the expected Dice", _draws_find_more, False),
    Claim("The maps narrow the interval of a size", OURS, CONSTANT, _narrower, False),
    Claim("The maps raise the bound on a case's Dice", OURS, CONSTANT, _higher_bounds, False),
    Claim("An object's probability tells whether it is real", OURS, "its size", _real_objects, False),
    *(
        Claim(f"{name} gives better answers for whole cases", OURS, "base", partial(_earns_its_cost, method=own), True)
        for name, own in SAMPLING.items()
    ),
]
