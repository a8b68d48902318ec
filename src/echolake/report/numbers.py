"""Numbers as the report writes them."""

import numpy as np
import pandas as pd


def fixed(value: float, digits: int = 3) -> str:
    return "\N{EN DASH}" if pd.isna(value) else f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def rounded(value: float) -> str:
    """To two digits that count, and at most five places.

    >>> [rounded(value) for value in (0.1234, 0.00456, 1e-9, 12.3)]
    ['0.12', '0.0046', '0.00000', '12.3']
    """
    return fixed(value, int(np.clip(1 - np.floor(np.log10(abs(np.nan_to_num(value)) + 1e-12)), 1, 5)))


def p_value(value: float) -> str:
    return "< 0.0001" if value < 0.00005 else fixed(value, 4)
