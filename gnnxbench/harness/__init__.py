"""Plan the cells of a benchmark, run them and store their results."""
