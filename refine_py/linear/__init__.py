"""The linear stage: B, a and beta, their shrunken forms, and how far they can be trusted."""
