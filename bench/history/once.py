"""`python -m bench.history.once` runs every case once on the working tree, and stores nothing."""

import sys
from tempfile import TemporaryDirectory

from asv.commands.run import Run
from asv.config import Config
from asv.console import log

from bench.history import plugin


def main() -> int:
    plugin.setup()
    log.enable()
    conf = Config.load()
    # Even a dry run would write this machine and its list of benchmarks among the kept results.
    with TemporaryDirectory() as conf.results_dir:
        status = Run.run(conf, env_spec=["existing:same"], quick=True, bench=sys.argv[1:])
    log.flush()
    return status or 0


if __name__ == "__main__":
    sys.exit(main())
