"""Number formats by name."""

import re
from typing import NamedTuple

from .formats import float_encoding, integer_encoding

FLOATS = {
    "float64": float_encoding(11, 52),
    "float32": float_encoding(8, 23),
    "float16": float_encoding(5, 10),
    "bfloat16": float_encoding(8, 7),
    "float8_e4m3fn": float_encoding(4, 3, has_infinity=False),
    "float8_e5m2": float_encoding(5, 2),
}
INTEGER_NAME = re.compile(r"(u?)int(\d+)(?:\*(\d+\.?\d*(?:e[-+]?\d+)?))?")
FIXED_POINT_NAME = re.compile(r"fixed(\d+)(?:\.(\d+))?")
WIDEST_INTEGER = 53  # float64 holds every such value exactly


class NumberFormat(NamedTuple):
    """The fields of an `Encoding`, and a scale. It is flat because prange takes no nested tuple."""

    width: int
    mantissa: int
    lowest: float
    highest: float
    smallest_normal: float
    overflow: float
    special: int
    scale: float  # the value of an integer's lowest bit


def format_name(format: object) -> str:
    """The name of a format, or of a type such as ``np.float16``, as it is spelt here."""
    name = str(getattr(format, "__name__", format)).lower()
    return "float8_e4m3fn" if name == "float8_e4m3" else name


def number_format(format: object) -> NumberFormat:
    """A format for `flip_bit` and `round_value`: a float's name, ``int8*0.05``, ``uint8*1`` or ``fixed16.8``."""
    name = format_name(format)
    if name in FLOATS:
        return NumberFormat(*FLOATS[name], 1.0)
    if (match := INTEGER_NAME.fullmatch(name)) and match[3]:
        width, signed, scale = int(match[2]), not match[1], float(match[3])
    elif (match := FIXED_POINT_NAME.fullmatch(name)) and match[2]:
        width, signed, scale = int(match[1]), True, 2.0 ** -int(match[2])
    else:
        raise ValueError(f"{format!r} is not a format with a known scale; choose from {', '.join(FLOATS)}, "
                         "or give the scale as in int8*0.05, uint8*1 or fixed16.8")  # fmt: skip
    if not (1 + signed <= width <= WIDEST_INTEGER and 0 < scale < float("inf")):
        raise ValueError(f"there is no {name}; give {1 + signed} to {WIDEST_INTEGER} bits and a finite scale above 0")
    return NumberFormat(*integer_encoding(width, signed=signed), scale)
