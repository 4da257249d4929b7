"""What the experiments of Shin et al. (2025) share: their networks."""


def network(name: str, layers: int, width: int, lr: float, epochs: int) -> str:
    """The spec of a one-head network without a linear head, trained for a fixed time."""
    widths = "-".join([str(width)] * layers)
    return (
        f"{name}:widths={widths},head=none,keep=last,lr={lr},epochs={epochs},"
        "dropout=0,weight_decay=0,features=given"
    )
