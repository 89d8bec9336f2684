"""A kernel may break the ties of topk and sort in any way, and nothing else is excused."""

import pytest
import torch

from amdkernel.harness.ties import ORDERS, Ties
from harness import forked, samples

LAST_FIRST = "lambda x: x.shape[1] - 1 - x.flip(1).argsort(dim=1, descending=True, stable=True)[:, :5]"


@pytest.mark.parametrize("seed", range(5))
def test_the_orders_are_all_valid_and_differ_exactly_at_ties(seed):
    x = torch.randint(0, 12, (20, 3), generator=torch.Generator().manual_seed(seed)).float()
    results = []
    for order in ORDERS:
        with Ties(order):
            results.append(torch.topk(x, 8, dim=0, largest=bool(seed % 2)))
    values = torch.topk(x, 8, dim=0, largest=bool(seed % 2)).values
    for result in results:
        assert torch.equal(result.values, values) and torch.equal(x.gather(0, result.indices), values)
    is_tied = (values[:, None] == x[None]).sum(1) > 1
    assert torch.equal(results[0].indices != results[1].indices, is_tied)


@pytest.mark.parametrize(
    ("reference", "kernel", "verdict"),
    [
        ("lambda x: x.topk(5).indices", LAST_FIRST, "right"),
        ("lambda x: x.topk(5).indices", "lambda x: x[:, :-1].topk(5).indices", "wrong"),
        ("lambda x: x.argsort(dim=1, descending=True, stable=True)[:, :5]", LAST_FIRST, "wrong"),
    ],
)
def test_only_an_open_order_is_excused(tmp_path, reference, kernel, verdict):
    task = samples.task("randn(*shape)", reference, "[(64, 32)]", "bfloat16")
    done = forked.run(
        "verify_correctness.py", tmp_path, "--json", task=task, kernel=samples.in_pytorch(kernel)
    )
    assert done.json["verdict"] == verdict
    assert any("equal values" in gap for gap in done.json["not_checked"]) == (verdict == "right")
