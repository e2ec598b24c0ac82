"""From a researcher's own table to a cohort: reading, reshaping, encoding and accounting."""
