"""The private names of NumPyro and JAX on which we rely still mean what they did."""

import ast
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers, sample
from numpyro.contrib.control_flow import cond, scan
from numpyro.primitives import Messenger

from bayesodds import internals

pytestmark = pytest.mark.quick


def chain(reverse=False):
    def step(before, _):
        return (now := sample("x", dist.Normal(before))), now

    scan(step, 0.0, None, 3, reverse=reverse)


class Spy(Messenger):
    def __init__(self, look):
        super().__init__()
        self.process_message = look


def seen(model, look):
    found = []
    with Spy(lambda message: found.append(look(message))), handlers.seed(rng_seed=0):
        model()
    return found


def test_a_scan_tells_its_step_to_a_substitution_and_reports_its_sites_after():
    steps = []

    def look(message):
        if message["type"] == "control_flow":
            internals.substitute_within(
                message, lambda site: steps.append(internals.scan_step(site))
            )
        return message["type"] == "sample" and internals.is_after_control_flow(message)

    assert any(seen(chain, look))
    assert steps
    assert all(step is not None for step in steps)
    assert seen(lambda: sample("x", dist.Normal()), internals.scan_step) == [None]


def test_a_reversed_scan_is_told_from_a_plain_one_and_from_a_cond():
    assert any(seen(lambda: chain(reverse=True), internals.is_reversed_scan))
    assert not any(seen(chain, internals.is_reversed_scan))
    assert not any(seen(lambda: cond(True, jnp.sin, jnp.cos, True), internals.is_reversed_scan))


def test_the_first_step_of_an_enumerated_scan_has_a_prefix():
    from numpyro.contrib.funsor import config_enumerate, enum, trace

    def model():
        scan(lambda z, _: (sample("z", dist.Bernoulli(0.2 + z / 2)), None), 0, None, 3)

    sites = trace(enum(config_enumerate(handlers.seed(model, 0)), -1)).get_trace().values()
    assert len({site["name"] for site in sites if internals.own_name(site) == "z"}) == 2


def test_the_handlers_within_one():
    with handlers.trace(), (outer := handlers.block()), (inner := handlers.scope(prefix="a")):
        assert internals.handlers_within(outer) == [inner]


def test_validation_is_restored_on_a_copy():
    lax = dist.Exponential(validate_args=False)
    with pytest.warns(UserWarning, match="Out-of-support"):
        assert internals.with_validation(lax).log_prob(np.array(-1.0)) == -np.inf
    assert lax.log_prob(-1.0) == 1.0


def test_the_parts_of_distributions():
    assert internals.mask_of(dist.Normal().mask(np.array([True, False]))).tolist() == [True, False]
    assert internals.is_valid_sample(dist.Exponential(), np.array(1.0))
    gates = internals.log_gates(dist.HurdleProbs(dist.LogNormal(), 0.25))
    np.testing.assert_allclose(np.exp(gates), [0.25, 0.75], rtol=1e-6)
    median = dist.AsymmetricLaplaceQuantile(0.0, 1.0, 0.5)
    assert internals.as_asymmetric_laplace(median).asymmetry == 1


def test_a_transform_does_not_lead_back_to_its_inverse():
    transform = dist.transforms.AffineTransform(1.0, 2.0)
    inverse = transform.inv
    assert len(internals.attributes_of(transform)) < len(vars(transform))
    assert not any(part is inverse for part in internals.attributes_of(transform))


def test_the_calls_that_jax_makes_for_a_lookup():
    assert any(map(internals.is_call_of_where, jax.make_jaxpr(jnp.where)(True, 1, 2).eqns))
    traced = jax.make_jaxpr(lambda index: jax.nn.one_hot(index, 3))(1)
    assert any(map(internals.is_call_of_one_hot, traced.eqns))


def test_a_started_backend_is_seen():
    jax.devices()
    assert internals.jax_has_started()


def private_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (*node.module.split("."), *(alias.name for alias in node.names))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.Attribute) and not ast.unparse(node.value).startswith("self"):
            yield node.attr


def test_no_other_file_of_the_engine_has_a_private_name():
    root = Path(internals.__file__).parent
    files = [
        f
        for layer in ("numerics", "targets", "frontends", "inference")
        for f in root.glob(f"{layer}/**/*.py")
        if f != root / "frontends/pymc/private.py"  # the same as `internals`, for the extra
    ]
    found = {
        name for file in files for name in private_names(file) if re.fullmatch(r"_[^_]\w*", name)
    }
    # Methods of named tuples, and the endings of the sites that NumPyro's documented handlers add.
    # Our own: a key of a pickled state, and the endings of two sites.
    found -= {"_expected", "_scales", "_corr_cholesky"}
    assert found <= {"_replace", "_asdict", "_fields", "_centered", "_unobserved"}
