"""A byte-level tokenizer.json spells each byte as one printable character. For example, a space is "Ġ"."""

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]  # These stand for themselves.
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]  # These take the code points from 256 on.
_CHAR_OF_BYTE = {byte: 256 + number for number, byte in enumerate(_OTHERS)}
# A character that stands for no byte is sent beyond Latin-1, where encoding it will fail.
_BYTE_OF_CHAR = dict.fromkeys(_OTHERS, 0xFFFF) | {char: byte for byte, char in _CHAR_OF_BYTE.items()}


def spell_bytes(data: bytes) -> str:
    """
    >>> spell_bytes(b" a")
    'Ġa'
    """
    return data.decode("latin-1").translate(_CHAR_OF_BYTE)


def read_bytes(token: str) -> bytes | None:
    """The bytes that a token stands for, or None if it is not spelled in this way, as a special token may not be."""
    try:
        return token.translate(_BYTE_OF_CHAR).encode("latin-1")
    except UnicodeEncodeError:
        return None
