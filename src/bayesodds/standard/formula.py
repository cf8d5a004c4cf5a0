"""Read a model formula as R writes it. It is only parsed, so nothing in it is ever run."""

import re
from collections.abc import Sequence
from typing import Any

from bayesodds.comparison.terms import Term, read_term
from bayesodds.errors import InputError

_MOST_CHARACTERS, _MOST_PRODUCTS = 10_000, 10


def read_formula(text: Any, columns: Sequence[str] = ()) -> tuple[str, list[Term]]:
    """Return the outcome and the terms, main effects first. A dot stands for all other columns."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if not isinstance(text, str) or len(text) > _MOST_CHARACTERS:
        raise InputError('The formula must be text, as in "y ~ a * b".')
    bare = re.sub(r"`[^`]*`", "x", text)
    if "|" in bare:
        raise InputError('Write random terms plainly, as "y ~ a + id + id:a" with random=["id"].')
    # The parser would expand these into millions of terms before any limit could refuse them.
    powers = [int(power) for power in re.findall(r"(?:\^|\*\*)[\s(]*(\d+)", bare)]
    width = bare.count("+") + 1 + len(columns) * len(re.findall(r"(?<![\w.])\.(?![\w.])", bare))
    crossed = max(part.count("*") for part in re.split(r"\+(?![^(]*\))", bare.replace("**", "^")))
    if (
        crossed > _MOST_PRODUCTS
        or len(powers) > 4
        or width ** min(max(powers, default=1), 99) > 1e5
    ):
        raise InputError("The formula has too many interactions.")
    try:
        parsed: Any = Formula.from_spec(
            text, context={"__formulaic_variables_available__": columns}
        )
        left, right = list(parsed.lhs), list(parsed.rhs)
        factors = [factor for term in left + right for factor in term.factors]
    except (FormulaicError, SyntaxError, ValueError, AttributeError, RecursionError) as error:
        reason = "" if isinstance(error, AttributeError) else f" {str(error).splitlines()[0]}"
        raise InputError(
            f'Cannot read the formula {text[:200]!r}.{reason} Write it as "y ~ a * b", with '
            "backticks round a name that has spaces or signs."
        ) from None
    constants = [term for term in right if str(term) == "1" and term.degree == 0]
    right = [term for term in right if term.degree]
    for factor in factors:
        if factor.eval_method.value != "lookup" and not (factor.expr == "1" and constants):
            raise InputError(
                f"A formula takes only the names of columns, not {factor.expr!r}. Make that a "
                "column first. If it is one, put backticks round its name."
            )
    if len(left) != 1 or len(left[0].factors) != 1 or not constants:
        raise InputError("The formula must have one outcome, and keep its intercept.")
    outcome, terms = left[0].factors[0].expr, [tuple(f.expr for f in t.factors) for t in right]
    if any(outcome in term for term in terms):
        raise InputError(f"The outcome {outcome!r} is on both sides of the formula.")
    return outcome, terms


def as_names(argument: str, given: Any) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not hasattr(names, "__iter__") or not all(isinstance(name, str) for name in names):
        raise InputError(f"{argument} must be a name or a list of names, not {given!r}.")
    return list(names)


def set_apart(terms: list[Term], nuisance: Any) -> tuple[list[Term], list[Term]]:
    """Return the terms to test, and those that every model has, which need not be in `terms`."""
    known = {frozenset(term): term for term in terms}
    wanted = dict.fromkeys(map(read_term, as_names("nuisance", nuisance)))
    always = [known.get(term) or tuple(sorted(term)) for term in wanted]
    return [term for term in terms if term not in always], always
