"""The one spelling of a distribution's name."""

import re


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
