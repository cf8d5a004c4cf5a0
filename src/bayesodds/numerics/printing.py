"""Print numbers that are held as logarithms, and to the precision of their errors."""

import math

UNSEEN = 5e-7  # an error of a log that its sixth decimal does not show


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def from_log(log_value: float, digits: int = 4) -> str:
    """Return exp(log_value) as text, however large or small: 2008.000265 gives 1.157e872."""
    if not math.isfinite(log_value):
        return {math.inf: "inf", -math.inf: "0"}.get(log_value, "undefined")
    exponent, fraction = divmod(log_value / math.log(10), 1.0)
    mantissa, carry = f"{10**fraction:.{digits - 1}e}".split("e")
    exponent = int(exponent) + int(carry)
    if -4 < exponent < digits:
        return f"{float(mantissa) * 10.0**exponent:.{digits - 1 - exponent}f}"
    return f"{mantissa}e{exponent}"


def decimals_for(width: float) -> int:
    """Draws fix a value only to a few hundredths of the width of its 95% interval."""
    return min(max(1 - math.floor(math.log10(width / 3)), 0), 300) if 0 < width < math.inf else 6


def log_with_error(value: float, error: float) -> str:
    return with_error(value, 0.0 if error < UNSEEN else error)


def with_error(value: float, error: float) -> str:
    """Return `value ± error`, with the error to two digits. An exact value gets six decimals."""
    if error == 0 or not math.isfinite(value):
        return f"{value:.6f}"
    if not math.isfinite(error):
        return f"{value:.1f} ± {error}"
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"
