"""Each score reduces an image to a few sums, from which the score of any set of images follows."""
