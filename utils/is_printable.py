"""Which characters a name may hold."""


def is_printable(character: str) -> bool:
    """Persian, Indic scripts and emoji are spelt with the zero-width joiners too."""
    return character.isprintable() or character in "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
