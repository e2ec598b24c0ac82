"""Data frames and sentences from the figures, for the pages, the terminal and R alike."""
