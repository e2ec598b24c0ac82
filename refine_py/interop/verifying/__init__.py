"""Running a user's R script under the author's code and under ours, and comparing the two."""
