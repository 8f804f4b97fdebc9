"""Images, targets and predictions, to and from the files and arrays that users hold."""
