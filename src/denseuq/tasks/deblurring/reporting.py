from denseuq.tasks.reporting import INTERVALS, OF_VARIANCES, Column, Reporting

ACCURACY = {
    "psnr": Column("PSNR ↑", decimals=2),
    "psnr_gain": Column("gain on the input ↑", decimals=2),
    "ssim": Column("SSIM (scikit-image) ↑"),
    "ssim_matlab": Column("SSIM (MATLAB) ↑"),
    "unaligned_share": Column("share not aligned"),
}


class RestorationReporting(Reporting):
    title = "image deblurring"
    headline = "psnr", "ssim"
    accuracy = ACCURACY
    gain_on_the_input = "psnr_gain"
    useful_scores = ("unaligned_share", *OF_VARIANCES)
    calibration = INTERVALS
    reliability_axes = "interval", "share of values within it"
    note = "PSNR is in dB. RealBlur-J is scored after its alignment. The paper prints no scores for this task."
