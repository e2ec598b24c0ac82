"""From cells to subjects and visits, whichever way the table is laid out."""
