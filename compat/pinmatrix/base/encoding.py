"""Turns a file's bytes into text. It imports nothing, so that a noxfile can use it."""


def of(data: bytes) -> str:
    """UTF-8, or UTF-16 with its mark, as a PowerShell redirect writes it.

    These codecs keep a byte order mark as a character, so that the text encodes to the same bytes.
    """
    return {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(data[:2], "utf-8")


def decode(data: bytes, errors: str = "strict") -> str:
    """The text with no byte order mark, and with lines that end in \\n."""
    return data.decode(of(data), errors).removeprefix("\ufeff").replace("\r\n", "\n")
