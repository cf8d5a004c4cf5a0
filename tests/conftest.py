import gc
import os

import jax
import quiet  # noqa: F401
import seeded  # noqa: F401
from counting import compiled  # noqa: F401
from workers import a_shared_cache, in_an_empty_folder, one_blas_thread  # noqa: F401

from bayesodds.comparison.product_space import sampler
from bayesodds.frontends.numpyro import traced_function
from bayesodds.targets import target

# Compiling is most of the suite's time.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
)
# Each of these compiles anew for every small model, and then hardly runs.
for function in (
    *(traced_function._rows, sampler._run_block, sampler._locate),
    *(target._prior_draws, target._log_parts),
):
    function.effort = "least"
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000, 20, 20)
