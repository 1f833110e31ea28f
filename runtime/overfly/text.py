"""A user's text on its way to a terminal or a picture, where a control character could act."""


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
