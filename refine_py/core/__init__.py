"""Arrays in, arrays out: the options, the one fit, its frozen result and the one predict."""
