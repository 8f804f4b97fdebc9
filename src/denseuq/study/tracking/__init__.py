"""MLflow is a view of the study. Jobs write plain files, and one process copies them to the tracker."""
