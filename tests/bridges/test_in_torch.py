"""`to_torch` against PyTorch's own gradient checkers."""

import numpy as np
import pytest

import autodiff as ad
from autodiff.bridges import to_torch

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close


def tensor(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(len(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


def simulate(state, rate):
    for _ in range(3):
        state[1:] += rate * np.sin(state[:-1])
    return state, np.sum(state**2) if state[0] > 0 else np.prod(state)


@pytest.mark.parametrize(
    "f, args",
    [
        (simulate, (tensor(4), tensor())),
        (lambda a, b: np.tanh(a.T @ b).T, (tensor(3, 2), tensor(3, 2).detach())),
        (lambda z, x: (np.exp(z) * x, np.abs(z)), (tensor(2, dtype=torch.complex128), tensor(2))),
        (lambda x, i: (x[i] ** 3, np.argmax(x)), (tensor(4), torch.tensor([2, 0, 2]))),
    ],
    ids=["simulator", "constant input", "complex", "integers"],
)
def test_passes_gradcheck_in_both_modes_and_at_second_order(f, args):
    assert torch.autograd.gradcheck(to_torch(f), args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(to_torch(f), args, check_fwd_over_rev=True, fast_mode=True)


def test_sits_in_a_network():
    def gradients(activation):
        torch.manual_seed(0)
        first, last = torch.nn.Linear(3, 4), torch.nn.Linear(4, 1)
        last(activation(first(torch.randn(5, 3))).relu_()).sum().backward()
        return first.weight.grad, last.weight.grad

    assert_close(gradients(to_torch(lambda x: x * np.sin(x))), gradients(lambda x: x * x.sin()))


def test_nestings_keywords_and_plain_arguments():
    def f(params, name, *, power):
        return {"y": np.sum(params[name] ** power) * params["scale"]}

    x, power = tensor(3).detach().abs().requires_grad_(), tensor()
    found = to_torch(f)({"x": x, "scale": 2.0}, "x", power=power)["y"]
    wanted = 2 * (x**power).sum()
    assert_close(torch.autograd.grad(found, (x, power)), torch.autograd.grad(wanted, (x, power)))


def test_torch_func_transforms():
    ours, theirs = to_torch(lambda x: np.sum(np.sin(x) * x[0])), lambda x: (x.sin() * x[0]).sum()
    func, x = torch.func, tensor(3, 3).detach()
    for transform in (
        func.hessian,
        func.jacrev,
        lambda f: func.vmap(func.grad(f), in_dims=1),
        lambda f: func.grad(lambda x: func.vmap(f)(x).sum()),
    ):
        assert_close(transform(ours)(x), transform(theirs)(x))


def test_shares_no_memory_with_the_function():
    def f(x):
        x *= 2
        return x

    x = torch.ones(2)
    assert to_torch(f)(x).tolist() == [2, 2]
    assert x.tolist() == [1, 1]


def test_a_random_function_gets_the_gradient_of_its_own_draw():
    rng, x = np.random.default_rng(0), tensor(3)
    y = to_torch(lambda x: x * rng.normal(size=3))(x)
    assert_close(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], (y / x).detach())
    with pytest.raises(ad.AutodiffError, match="another result"):
        torch.autograd.grad(y.sum(), x, create_graph=True)


def test_a_parameter_in_the_closure_is_refused_unless_gradients_are_off():
    w, x = tensor(3), tensor(3)
    f = to_torch(lambda x: x * np.asarray(2 * w))
    with pytest.raises(RuntimeError, match="requires grad"):
        f(x)
    with torch.no_grad():
        assert_close(f(x), 2 * w * x)


def test_under_torch_compile():
    sine, x = to_torch(np.sin), tensor(3)
    y = torch.compile(lambda x: sine(2 * x).sum(), backend="eager")(x)
    assert_close(torch.autograd.grad(y, x)[0], 2 * torch.cos(2 * x))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: to_torch(np.sin)(tensor(3, dtype=torch.bfloat16)), "float()"),
        (lambda: to_torch(lambda x: (x, "done"))(tensor(3)), "returned a str"),
        (lambda: torch.vmap(to_torch(np.sin))(torch.ones(0, 3)), "no examples"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ad.AutodiffError, match=message):
        call()
