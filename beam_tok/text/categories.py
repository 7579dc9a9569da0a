"""Unicode's general categories as other libraries' regular expressions see them.

`tokenizers` 0.23 and 1.x both follow Unicode 16. To give their ids, we treat every later character as unassigned.
"""

from functools import cache

import numpy as np
import unicodedata2

from beam_tok.text.utf8 import CODE_POINTS

# These ranges, in hexadecimal, hold all that Unicode 17 and 18 added and nothing older.
_AFTER_UNICODE_16 = (
    "558 58B-58C 5C8-5C9 88F B53-B54 C5C CDC 1ACF-1AF0 208F 209D-209F 20C1-20C4 2B96 2E60-2E63 A7CE-A7CF A7D2 A7D4 "
    "A7DD-A7F1 AB6C-AB6D FBC3-FBD2 FD90-FD91 FDC8-FDCE 107BB-107BF 10940-10959 10EC5-10EFB 11B0A-11B67 11DB0-11DF1 "
    "1246F 12475-1247F 12550-12686 16EA0-16ED3 16FF2-16FF6 187F8-187FF 18CD6-18CDA 18D09-191D2 1B123-1B128 1B168 "
    "1CCFA-1CCFC 1CEBA-1CEFD 1D127-1D128 1D1EB-1D1FF 1D250-1D281 1D6A6 1DB00-1DB1C 1DF1F-1DF24 1DF2B-1DFFF "
    "1E6C0-1E6FF 1F1AE 1F6D8-1F6D9 1F777-1F77A 1F7DA-1F7DB 1F7F1-1F7FF 1F8D0-1F8D8 1FA54-1FA57 1FA8A-1FA8E "
    "1FAC8-1FACD 1FADD 1FAEA-1FAEF 1FAF9-1FAFA 1FBFA 2B73A-2B73F 2B81E 2CEA2-2CEAD 323B0-3FC3F "
)
_CHANGED_SINCE_16 = {0x295: "Ll"}
_PLANES_IN_USE = (range(0x40000), range(0xE0000, 0xE1000))


def in_category(name: str) -> np.ndarray:
    """Whether each code point is in a category such as "Lu", or in a group of them such as "L"."""
    numbers, names = _categories()
    return np.array([category.startswith(name) for category in names])[numbers]


@cache
def _categories() -> tuple[np.ndarray, list[str]]:
    """Each code point's category, as an index into the list of names."""
    names, numbers = {"Cn": 0}, np.zeros(CODE_POINTS, np.uint8)
    for codes in _PLANES_IN_USE:
        found = map(unicodedata2.category, map(chr, codes))
        numbers[codes.start : codes.stop] = [names.setdefault(category, len(names)) for category in found]
    for span in _AFTER_UNICODE_16.split():
        first, _, last = span.partition("-")
        numbers[int(first, 16) : int(last or first, 16) + 1] = 0
    for code, category in _CHANGED_SINCE_16.items():
        numbers[code] = names[category]
    return numbers, list(names)
