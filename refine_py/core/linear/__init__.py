"""The linear stage: B, a and beta, and their shrunken forms."""
