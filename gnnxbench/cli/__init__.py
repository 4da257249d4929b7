"""The command line. Only `run` and `download` import torch, and only once they are called."""

from gnnxbench.cli.commands import app


def main() -> None:
    app(prog_name="gnnxbench")
