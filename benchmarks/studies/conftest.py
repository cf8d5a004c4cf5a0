from counting import compiled  # noqa: F401
