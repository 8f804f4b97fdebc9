"""Each claim of the paper, and of Kendall and Gal, is written as the comparisons that would bear it out."""

from denseuq.report.claims import accuracy, calibration, cases, data, heads, labels, maps

CLAIMS = [claim for subject in (accuracy, maps, data, heads, calibration, labels, cases) for claim in subject.CLAIMS]
