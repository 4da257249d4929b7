"""The fused probe, the module probe and plain PyG on the whole graph agree, gradients included."""

import copy

import pytest
import torch
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st
from torch_geometric.explain.algorithm.utils import set_masks

import gnnxbench
from gnnxbench.engine import Edit, Scaled, Shifted, Swapped
from gnnxbench.engine.noise import POOL_ROWS
from gnnxbench.engine.recent import Recent
from tests import zoo

VARIANTS = 3
MODELS = st.fixed_dictionaries(
    {
        "step": st.sampled_from(list(zoo.STEPS)),
        "join": st.sampled_from([None, "residual", "concat"]),
        "pool": st.sampled_from([*[None] * 6, *zoo.POOLS]),
        "ending": st.sampled_from(list(zoo.ENDINGS)),
    }
)


def probes(model, data, targets):
    fused, module = (gnnxbench.bind(model, data, fuse=fuse) for fuse in (True, False))
    assert (fused.engine, module.engine) == ("fused", "module"), fused.engine_reason
    device = fused.binding.graph.x.device
    return [next(each.binding.probes(targets.to(device), 0)) for each in (fused, module)]


def plain(model, graphs, field, x, scale, keep, keep_nodes):
    """[V, B, K] from one plain forward pass on a whole graph for each variant and target."""
    columns = torch.cat([field.ids("edges"), field.rim.edges])
    owners = torch.cat([field.edge_owner, field.node_owner[field.rim.receiver]])
    outputs = []
    for variant in range(VARIANTS):
        for position, target in enumerate(field.targets.tolist()):
            data = graphs[target if field.depth is None else 0]
            rows, edges = field.node_owner == position, field.edge_owner == position
            nodes = field.ids("nodes")[rows]
            features = data.x.index_copy(0, nodes, x[variant, rows])
            mask = data.x.new_ones(data.num_edges)
            mask = mask.index_copy(0, field.ids("edges")[edges], scale[variant, edges])
            kept = torch.ones_like(mask, dtype=torch.bool)
            kept[columns[owners == position]] = keep[variant, owners == position]
            present = torch.ones_like(data.x[:, 0], dtype=torch.bool)
            present[nodes] = keep_nodes[variant, rows]
            if field.depth is not None:
                present[target] = True
            kept &= present[data.edge_index].all(0)
            edge_index = (present.cumsum(0) - 1)[data.edge_index[:, kept]]
            # PyG tells the user's loops from added ones by counting, which fails here.
            if (edge_index[0] == edge_index[1]).sum() == present.sum():
                reject()
            weight = None if data.edge_weight is None else data.edge_weight[kept]
            private = copy.deepcopy(model)
            set_masks(private, mask[kept], edge_index, apply_sigmoid=False)
            batch = edge_index.new_zeros(int(present.sum()))
            output = private(features[present], edge_index, batch, weight)
            outputs.append(output[0 if field.depth is None else present[:target].sum()])
    return torch.stack(outputs).unflatten(0, (VARIANTS, -1))


def check(layers, widths, options, sizes, weighted, parts, seed, device="cpu"):
    generator = torch.Generator().manual_seed(seed)
    model = zoo.net(layers, widths[: len(layers) + 1], seed, **options).double().to(device)
    graphs = []
    for position, (nodes, edges) in enumerate(sizes if options["pool"] else sizes[:1]):
        data = zoo.random_graph(nodes, edges, widths[0], seed + position, messy=True)
        data.x = data.x.double()
        if weighted:
            data.edge_weight = torch.rand(edges, generator=generator).double() + 0.1
            loops = data.edge_index[0, data.edge_index[0] == data.edge_index[1]]
            assume(len(loops) == len(loops.unique()))  # repeated ones are not fused
        graphs.append(data.to(device))
    count = len(graphs) if options["pool"] else graphs[0].num_nodes
    targets = torch.randint(count, (3,), generator=generator)
    fused, module = probes(model, graphs if options["pool"] else graphs[0], targets)
    field = fused.field
    assert field.depth == module.field.depth

    def uniform(*shape):
        return torch.rand(VARIANTS, *shape, generator=generator).double().to(device)

    n, e, r = len(field.nodes), len(field.edges), len(field.rim.edges)
    proper = field.source != field.receiver
    x = (fused.x + uniform(n, widths[0]) * ("features" in parts)).requires_grad_()
    scale = (1 + (uniform(e) - 0.5) * proper * ("scale" in parts)).requires_grad_()
    keep = uniform(e + r) >= 0.3 * ("keep" in parts)
    keep[:, e:] |= "rim" not in parts
    keep_nodes = uniform(n) >= 0.2 * ("keep_nodes" in parts)
    edits = {
        "features": x,
        "scale": scale,
        "keep": keep if "rim" in parts else keep[:, :e],
        "keep_nodes": keep_nodes,
    }
    edit = Edit(**{name: part for name, part in edits.items() if name in parts})
    leaves = [edits[name] for name in ("features", "scale") if name in parts]

    expected = plain(model, graphs, field, x, scale, keep, keep_nodes)
    direction = uniform(*expected.shape[1:]) - 0.5
    found = []
    for outputs in (expected, fused(edit).outputs, module(edit).outputs):
        loss = (outputs * direction).sum()
        grads = torch.autograd.grad(loss, leaves, materialize_grads=True) if leaves else ()
        found.append([outputs.expand_as(expected), *grads])
    torch.testing.assert_close(found[1], found[2], atol=1e-7, rtol=1e-7)
    if "scale" in parts:  # PyG leaves a user's self-loop unmasked where the layer adds its own
        found[0][-1], found[1][-1] = found[0][-1] * proper, found[1][-1] * proper
    torch.testing.assert_close(found[1], found[0], atol=1e-7, rtol=1e-7)


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(
    layers=st.lists(st.sampled_from(list(zoo.LAYERS)), min_size=1, max_size=3),
    widths=st.lists(st.sampled_from([4, 4, 6, 40]), min_size=4, max_size=4),
    options=MODELS,
    sizes=st.lists(st.tuples(st.integers(3, 20), st.integers(0, 40)), min_size=2, max_size=3),
    weighted=st.booleans(),
    parts=st.sets(st.sampled_from(["features", "scale", "keep", "rim", "keep_nodes"])),
    seed=st.integers(0, 1000),
)
def test_random_graphs_and_models(layers, widths, options, sizes, weighted, parts, seed):
    check(layers, widths, options, sizes, weighted, parts, seed)


@pytest.mark.parametrize("device", zoo.DEVICES)
@pytest.mark.parametrize("pool", [None, "attention"])
@pytest.mark.parametrize("layer", zoo.LAYERS)
def test_each_layer_under_all_edits_at_once(layer, pool, device):
    options = {"step": "elu", "join": None, "pool": pool}
    parts = {"features", "scale", "keep", "rim", "keep_nodes"}
    check([layer] * 2, [40, 6, 4], options, [(25, 50), (9, 20)], False, parts, 1, device)


@pytest.mark.parametrize("device", zoo.DEVICES)
@pytest.mark.parametrize("width", [4, 200])
@pytest.mark.parametrize("layer", zoo.LAYERS)
def test_compact_feature_edits_equal_the_tensors_they_stand_for(layer, width, device):
    model = zoo.net([layer] * 2, [width, 40, 4], join="concat" if "gin" in layer else None)
    data = zoo.random_graph(30, 60, width, messy=True)
    data.x = data.x.double() * (data.x > (2.0 if width == 200 else -9))
    fused, module = probes(model.double().to(device), data, torch.tensor([0, 5, 9]))
    assert fused.features.sparse == (width == 200)
    generator = torch.Generator().manual_seed(0)
    uniform = torch.rand(4, VARIANTS, len(fused.field.nodes), generator=generator).to(device)
    pool, rows = fused.features.pool(0), (uniform[0] * POOL_ROWS).long()
    keep = (fused.field.edges % 4 > 0)[None]
    for features in (
        Scaled(uniform[1, :, :1]),
        Scaled(uniform[2]),
        Shifted(pool, rows),
        Swapped(pool, rows, uniform[3] < 0.5),
    ):
        for edit in (Edit(features), Edit(features, keep=keep)):
            torch.testing.assert_close(fused(edit).outputs, module(edit).outputs)
        ours, theirs = (p.feature_grad(1, lambda _, f=features: f) for p in (fused, module))
        torch.testing.assert_close(ours.dense(), theirs.dense())
        product = theirs.dense() * module.x
        torch.testing.assert_close(ours.per_node("l2", True), product.norm(dim=1))
        torch.testing.assert_close(ours.per_node("sum", True), product.sum(1))
        torch.testing.assert_close(ours.per_node("l2", False), theirs.dense().norm(dim=1))


@pytest.mark.parametrize("chunk", [1, 3, 40])
@pytest.mark.parametrize("layer", ["graph", "sage"])
def test_nested_swaps_multiply_only_changed_rows(layer, chunk, monkeypatch):
    model = zoo.net([layer] * 2, [4, 160, 140], pool="mean")
    graphs = [zoo.random_graph(40, 25, seed=seed) for seed in range(2)]
    fused, module = probes(model, graphs, torch.arange(2))
    fused.chunk, pool, updates, update = chunk, fused.features.pool(0), [], Recent._update
    monkeypatch.setattr(Recent, "_update", lambda *args: updates.append(1) or update(*args))

    def make(variants):
        number, row = fused.numbers(variants)[:, None], torch.arange(80)
        return Edit(Swapped(pool, row + 80 * (number // 20), row % 40 < number % 20))

    torch.testing.assert_close(*(p.sweep(40, make, lambda r: r.outputs) for p in (fused, module)))
    assert len(updates) >= 0.9 * (40 // chunk)


@pytest.mark.parametrize("pool", zoo.POOLS)
def test_a_graph_with_every_node_deleted_pools_to_zero(pool):
    model = zoo.net(pool=pool)
    graphs = [zoo.random_graph(6, 9, seed=seed) for seed in range(2)]
    for probe in probes(model, graphs, torch.arange(2)):
        outputs = probe(Edit(keep_nodes=(probe.field.node_owner == 0)[None])).outputs[0]
        torch.testing.assert_close(outputs[0], probe.clean.outputs[0, 0])
        torch.testing.assert_close(outputs[1], model.head.bias)
