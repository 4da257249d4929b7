"""Speed measurements: the peers, the floors table and the benchmark suites."""
