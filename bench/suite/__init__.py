"""The asv suite. asv imports it as a top-level package, so its own imports are relative."""
