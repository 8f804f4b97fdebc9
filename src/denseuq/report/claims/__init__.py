"""Each claim of the paper, and of Kendall and Gal, is written as the comparisons that would bear it out."""

from denseuq.report.claims import accuracy, calibration, cases, data, heads, labels, maps, more_data

SUBJECTS = (accuracy, maps, data, more_data, heads, calibration, labels, cases)
CLAIMS = [claim for subject in SUBJECTS for claim in subject.CLAIMS]
