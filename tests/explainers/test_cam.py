import pytest
import torch

import gnnxbench
from tests import zoo


def by_hand(model, data, target):
    first = model.convs[0](data.x, data.edge_index).relu()
    last = model.convs[1](first, data.edge_index).relu()
    pooled = model.pool(last, torch.zeros(data.num_nodes).long()) if model.pool else last
    output = model.head(pooled).log_softmax(1)[target]
    return first, last, pooled, output.argmax(), torch.autograd.grad(output.max(), [first, last])


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("pool", zoo.POOLS)
def test_each_form_equals_its_formula(pool, fuse):
    model = zoo.net(("graph", "gin"), pool=pool, ending="log")
    graphs = [zoo.random_graph(n, 2 * n, seed=n) for n in (5, 11)]
    bound = gnnxbench.bind(model, graphs, fuse=fuse)
    for position, data in enumerate(graphs):
        first, last, pooled, predicted, grads = by_hand(model, data, 0)
        formulas = {
            "cam": last @ pooled[0],
            "cam:form=weights": last @ model.head.weight[predicted],
            "gradcam:form=pooled": grads[1] @ pooled[0],
            "gradcam:form=last": (last * grads[1]).sum(1),
            "gradcam:form=all": ((first * grads[0]).sum(1) + (last * grads[1]).sum(1)) / 2,
        }
        for spec, expected in formulas.items():
            torch.testing.assert_close(bound.explain(spec)[position].node_scores, expected)


@pytest.mark.parametrize("fuse", [True, False])
def test_node_tasks_leave_out_the_last_layer(fuse):
    model, data = zoo.net(ending="log"), zoo.random_graph(15, 22)
    first, *_, grads = by_hand(model, data, 4)
    for spec in ("gradcam:form=all", "gradcam:form=last"):
        item = gnnxbench.explain(model, data, spec, [4], fuse=fuse)[0]
        torch.testing.assert_close(item.node_scores, (first * grads[0]).sum(1)[item.nodes])
    for spec in ("cam", "gradcam:form=pooled"):
        with pytest.raises(gnnxbench.Unsupported, match="pools"):
            gnnxbench.explain(model, data, spec, [4], fuse=fuse)
    with pytest.raises(gnnxbench.Unsupported, match="two layers"):
        gnnxbench.explain(zoo.net(["gcn"], (4, 6)), data, "gradcam:form=all", fuse=fuse)
