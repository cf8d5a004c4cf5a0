"""JSON that every parser reads."""

import json
import math
from typing import Any


def _strict(value: Any) -> Any:
    """Return the value with non-finite numbers as text, which JSON has no other way to hold."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if hasattr(value, "tolist"):  # an array, told without the time to import NumPy
        return _strict(value.tolist())
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any, **options: Any) -> str:
    return json.dumps(_strict(value), allow_nan=False, default=str, **options)
