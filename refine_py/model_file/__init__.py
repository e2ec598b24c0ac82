"""The model file: a ZIP of JSON and plain arrays. docs/model-file.md describes the format."""
