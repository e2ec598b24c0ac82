"""Checking a message by the terms that give its cause and its remedy, so its wording can change."""

import re


def says(*terms):
    """A pattern, as for `match=`, for a line that has all these terms in any order and case."""
    return "(?im)^" + "".join(f"(?=.*{re.escape(term)})" for term in terms)


def mentions(text, *terms):
    """A tuple among the terms stands for its own."""
    flat = [part for term in terms for part in (term if isinstance(term, tuple) else [term])]
    return re.search(says(*flat), text) is not None
