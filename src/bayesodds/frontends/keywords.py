"""Which keyword arguments a function takes."""

import inspect


def keywords_in(signature: inspect.Signature) -> tuple[dict[str, inspect.Parameter], bool]:
    """Return the parameters that can be given by keyword, and whether any other can too."""
    every = signature.parameters.values()
    named = {p.name: p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return named, any(p.kind == p.VAR_KEYWORD for p in every)
