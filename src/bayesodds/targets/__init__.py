"""The `Target`: a log density on flat vectors, whichever library the model came from."""
