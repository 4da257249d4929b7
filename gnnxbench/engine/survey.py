"""What a model does, found out by running it: its task, its depth, and whether it is local."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.core.references import place
from gnnxbench.engine.attending import recording
from gnnxbench.engine.graph import Graph
from gnnxbench.engine.masking import Masks, masked
from gnnxbench.engine.messages import edges_of, scaled, unreached
from gnnxbench.engine.projecting import Projecting
from gnnxbench.engine.runner import Runner

_WIDE = 32  # features, from which projecting them once repays watching the module


class Survey(NamedTuple):
    depth: int
    attends: list[int]  # the heads of each call of a layer; 0 without attention
    exposed: bool  # hooks see each layer's node states
    chained: bool  # every layer depends on the first
    loops: bool  # whether a layer adds self-loops
    local: bool  # nothing travels further than `depth`, or between graphs
    projects: bool  # it reads wide features only through linear maps
    node_floats: int  # activations for each node
    edge_floats: int  # and for each message


@contextmanager
def explaining_failure(graph: Graph) -> Iterator[None]:
    """Report a model that fails on the user's own data as bad input."""
    try:
        yield
    except (InputError, Unsupported):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"the model fails on this data, whose x is {graph.x.dtype} with feature width "
            f"{graph.x.shape[1:].numel()}: {type(error).__name__}: {cause}{place(error)}"
        ) from error


def first_run(runner: Runner, graph: Graph) -> tuple[Graph, bool, Tensor]:
    """A graph that the model runs on, whether it pools, and its [rows, K] output there.

    That is a small sample, unless the model is tied to the user's own graph.
    """
    trial = graph.sample(13)
    try:
        output = runner.forward(trial)
        if output.shape == (13,) and runner.forward(graph.sample(17)).shape == (13,):
            return trial, True, output[None]  # as many classes as the sample has nodes
        rows = output.shape[:1]
        fits = rows in ((13,), (1,), ()) or (output.dim() == 1 and rows != (trial.edge_count,))
        fits &= rows != (graph.node_count,) or graph.node_count in (1, 13)
    except Exception:
        fits = False
    if not fits:
        trial = graph.member(0)
        with explaining_failure(graph):
            output = runner.forward(trial)
    if output.shape[:1] == (trial.node_count,):
        return trial, False, output.reshape(trial.node_count, -1)
    labelled = graph.constants.get("edge_label_index", torch.empty(2, 0)).size(1)
    per_pair = output.shape[:1] in ((trial.edge_count,), (labelled,))
    if per_pair or (output.dim() > 1 and len(output) != 1):
        raise Unsupported(
            f"the model returns {len(output)} rows for {trial.node_count} nodes, so it predicts "
            "neither nodes nor graphs; link prediction is not supported"
        )
    return trial, True, output.reshape(1, -1)


def survey(runner: Runner, trial: Graph, pooled: bool) -> Survey:
    """Check that masks on the edges act on this model, and measure it."""
    node_floats, edge_floats, loops = [trial.x.size(1)], [0], [False]

    def count_nodes(module: nn.Module, args: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            node_floats.append(output.shape[1:].numel())

    def count_loops(layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        source, receiver = edges_of(arguments[0])[0]
        loops.append(not torch.isin(source[source == receiver], trial.loops).all())

    with ExitStack() as hooks:
        layers = hooks.enter_context(recording(runner.layers, trial.node_count))
        for module in runner.module.modules():
            hooks.enter_context(module.register_forward_hook(count_nodes))
        calls = hooks.enter_context(_propagations(runner))
        for layer in runner.layers:
            hooks.enter_context(layer.register_propagate_forward_pre_hook(count_loops))
            hooks.enter_context(
                layer.register_message_forward_hook(
                    lambda _, __, message: edge_floats.append(message.shape[1:].numel())
                )
            )
        output = runner.forward(trial)
    given = _pairs(runner.edge_index(trial.copies(1)))
    if not calls or (given and not any(calls)):
        raise unreached("ignores its edges")
    if not all(call <= given for call in calls):
        raise unreached("builds its own edges, or renumbers its nodes")
    if not agree(output, runner.forward(trial)):
        raise InputError(
            "the model is random in evaluation mode; give F.dropout training=self.training"
        )
    _check_masks(runner, trial, output)
    # A gate on the edges is in the degrees, which reach one hop further.
    hops = len(calls) + any(gate.over == "edges" for gate in runner.gates)
    depth, local = _spread(runner, trial, pooled, hops)
    if any(call < given for call in calls):  # the path may lack a layer's edges
        depth = max(depth, min(len(calls), len(layers)))
    local = local and _ignores_others(runner, trial, output)
    attends = [0 if call.logits is None else call.logits.size(1) for call in layers]
    projects = _projects(runner, trial, output)
    node_floats[0] *= not projects
    states = [call.output for call in layers if call.output is not None]
    exposed = bool(layers) and len(states) == len(layers)
    chained = not (exposed and any(attends)) or _chained(runner, trial, states)
    return Survey(
        depth,
        attends,
        exposed,
        chained,
        any(loops),
        local,
        projects,
        sum(node_floats),
        sum(edge_floats),
    )


def _chained(runner: Runner, trial: Graph, states: list[Tensor]) -> bool:
    """Whether a NaN in the first layer's output reaches each of the others."""
    additions = [states[0] * torch.nan, *map(torch.zeros_like, states[1:])]
    masks = Masks(runner.edge_index(trial.copies(1)), [], None, additions)
    with masked(runner.layers, masks), recording(runner.layers, trial.node_count) as calls:
        runner.forward(trial)
    pairs = zip(calls, states, strict=True)
    return not any(call.output is None or call.output.equal(before) for call, before in pairs)


def _projects(runner: Runner, trial: Graph, output: Tensor) -> bool:
    if trial.x.size(1) < _WIDE:
        return False
    x = trial.x
    mode = Projecting(lambda weight: x if weight is None else x @ weight.T, len(x), x)
    inputs = runner.inputs(trial, trial.copies(1), mode.stand_in)
    with mode:
        lazy = runner(inputs)
    return mode.formed is None and agree(lazy, output)


def _pairs(edge_index: Tensor) -> set[tuple[int, int]]:
    return {(i, j) for i, j in edge_index.T.tolist() if i != j}


@contextmanager
def _propagations(runner: Runner) -> Iterator[list[set[tuple[int, int]]]]:
    """For each call of `propagate`, the pairs of different nodes that messages pass between."""
    calls: list[set[tuple[int, int]]] = []

    def note(layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        calls.append(_pairs(edges_of(arguments[0])[0]))

    with ExitStack() as hooks:
        for layer in runner.layers:
            hooks.enter_context(layer.register_propagate_forward_pre_hook(note))
        yield calls


def agree(a: Tensor, b: Tensor) -> bool:
    """Equal up to float32 rounding."""
    size = float(b.detach().nan_to_num(0, 0, 0).abs().max())
    return a.shape == b.shape and torch.allclose(a, b, 0, 1e-4 * size, equal_nan=True)


def _check_masks(runner: Runner, trial: Graph, output: Tensor) -> None:
    piece = trial.copies(1)
    inputs = runner.inputs(trial, piece)
    scale = trial.x.new_ones(trial.edge_count, requires_grad=True)
    with torch.enable_grad(), scaled(runner.layers, runner.edge_index(piece), scale):
        ones = runner(inputs)
    if not ones.requires_grad:
        raise unreached("ignores its edges, or detaches what its layers return")
    if not agree(ones, output):
        raise unreached("has a layer whose sparse product differs from its messages")

    # A stored copy of the edges looks like the given ones until those are taken away.
    fewer = piece.with_edges((piece.source + 2 * piece.receiver) % 5 > 1)
    with _propagations(runner) as calls:
        try:
            runner(runner.inputs(trial, fewer))
        except (RuntimeError, IndexError) as error:
            raise unreached(f"holds something of its own for each edge ({error})") from error
    given = _pairs(runner.edge_index(fewer))
    both_ways = given | {(j, i) for i, j in given}
    if not all(call <= given or call == both_ways for call in calls):
        raise unreached("builds its own edges, or turns the given ones round")


def _ignores_others(runner: Runner, trial: Graph, output: Tensor) -> bool:
    """Whether a denser graph with larger edge values, beside this one, changes nothing."""
    pair, edges = trial.copies(2), trial.edge_count
    pair = pair.with_edges(
        torch.cat([torch.arange(edges), torch.arange(edges, 2 * edges).repeat(5)])
    )
    inputs = runner.inputs(trial, pair)
    for key in trial.edge_attrs:
        if key in inputs and inputs[key].is_floating_point():
            inputs[key][edges:] *= 7
    try:
        return agree(runner(inputs).flatten()[: output.numel()], output.flatten())
    except Exception:  # it is tied to one graph's size or degrees
        return False


def _spread(runner: Runner, trial: Graph, pooled: bool, calls: int) -> tuple[int, bool]:
    """How far a NaN feature travels along a path, and whether it stays within `calls` hops."""
    length = calls + 2
    step = torch.stack([torch.arange(length - 1), torch.arange(1, length)])
    path = trial.imitation(length, torch.cat([step, step.flip(0)], 1))
    piece = path.copies(2)
    x = path.x.repeat(2, 1)
    x[0] = torch.nan
    try:
        output = runner(runner.inputs(path, piece, x))
    except Exception:  # it is tied to one graph's size, or cannot bear a NaN
        return calls, False
    if output.shape[:1] != (2 if pooled else 2 * length,):
        return calls, False
    reached = output.reshape(len(output), -1).isnan().any(1).nonzero().flatten().tolist()
    if not reached:  # it hides NaNs, so nothing is known
        return calls, False
    if pooled:
        return calls, reached == [0]
    return (max(reached) or calls, True) if max(reached) <= calls else (calls, False)
