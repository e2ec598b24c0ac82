"""What users hold and call: the model, R's functions, the estimator and simulated data."""
