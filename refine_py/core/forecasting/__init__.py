"""From a fitted model to a patient's forecast, interval, probability and update."""
