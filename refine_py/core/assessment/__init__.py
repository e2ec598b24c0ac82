"""What is learned from held-out errors and resamples: accuracy and beta's uncertainty."""
