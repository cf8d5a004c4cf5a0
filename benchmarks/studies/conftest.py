import quiet  # noqa: F401
from counting import compiled  # noqa: F401
from folders import a_shared_cache, in_an_empty_folder  # noqa: F401
