"""The model file: a ZIP of plain arrays, and of the JSON that `schema` describes."""
