import quiet  # noqa: F401
import seeded  # noqa: F401
from counting import compiled  # noqa: F401
from workers import a_shared_cache, in_an_empty_folder, one_blas_thread  # noqa: F401
