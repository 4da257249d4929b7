"""Running the asv suite: on past commits, against a base commit, and once as a check."""
