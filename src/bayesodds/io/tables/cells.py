"""What the text of one cell can mean."""

import math
import re
from decimal import Decimal
from unicodedata import normalize

MISSING = {"na", "n/a", "nan", "null", "#n/a", "."}
ERROR = re.compile(r"#[^\sa-z]+[!?]|#(N/?[ABDV]|GETTING_DATA|##+)|Err:\d+")  # in any language
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
# Spellings of a success and of a failure. A column keeps to one pair of them.
_VOCABULARIES = [
    (set(successes.split()), set(failures.split()))
    for successes, failures in (
        ("1 true yes y wahr vrai verdadero", "0 false no n falsch faux falso"),
        ("h head heads", "t tail tails"),
        ("t true", "f false"),
        ("s success", "f fail failure"),
        ("hit", "miss"),
        ("correct", "incorrect wrong"),
    )
]


def vocabularies(labels: set[str]) -> list[tuple[set[str], set[str]]]:
    return [pair for pair in _VOCABULARIES if labels <= pair[0] | pair[1]]


def as_number(cell: str, decimal: str | None = None) -> float:
    """Return NaN for what is no number. Points or commas group digits only beside a `decimal`."""
    cell = cell.strip("'").replace("\N{MINUS SIGN}", "-")
    grouping = r"[\s'\u2019" + {".": ",]", ",": ".]", None: "]"}[decimal]
    if re.fullmatch(rf"[+-]?[1-9]\d?\d?({grouping}\d\d\d)+([.,]\d*)?", cell):
        cell = re.sub(grouping, "", cell)
    elif decimal and re.search(grouping, cell):
        return math.nan
    return float(cell) if _NUMBER.fullmatch(cell := cell.replace(",", ".")) else math.nan


def is_number(cell: str) -> bool:
    return math.isfinite(as_number(cell))


def _word_in_lower_case(found: re.Match[str]) -> str:
    """Case has meaning in short codes, in acronyms and in genotypes such as Aabb."""
    word, lower = found[0], found[0].lower()
    usual = word.istitle() or (word.isupper() and len(word) > 3)
    is_word = usual and len(word) > 2 and not re.fullmatch(r"((.)\2)+", lower)
    return lower if is_word or (len(word) > 1 and vocabularies({lower})) else word


def without_slips(cell: str) -> str:
    """Undo doubled spaces, wide letters, a word's capitals, a closing stop, and the .0 of 1.0."""
    cell = re.sub(r"^'(.*?)'?$", r"\1", " ".join(normalize("NFKC", cell).split()))
    cell = re.sub(r"^(-?\d+)[.,]0*$|(?<=[^\W\d])\.$", r"\1", cell)
    return re.sub(r"\b[^\W\d]+\b", _word_in_lower_case, cell)


def loosely(cell: str) -> str:
    """Return what is left of a label when case, spaces and a number's spelling do not matter."""
    cell = without_slips(cell).casefold().replace(" ", "").replace(",", ".")
    return str(Decimal(cell).normalize()) if _NUMBER.fullmatch(cell) else cell
