"""From held-out errors and resamples to figures about the model."""
