"""The only code that knows an earlier format: of a model file, of a forest or of a pickle."""
