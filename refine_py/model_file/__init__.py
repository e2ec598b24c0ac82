"""The model file and the pickle: a model as plain content, and that content in a ZIP."""
