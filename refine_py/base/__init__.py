"""What every layer stands on: arrays, names, limits, safe writing, threads and R's own rules."""
