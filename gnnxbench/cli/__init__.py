"""The command line. A command that needs torch imports it only once it is called."""

from gnnxbench.cli.commands import app


def main() -> None:
    app(prog_name="gnnxbench")
