"""Taking the HTML out of a label, in which "<a week or >a month" is no tag."""

from __future__ import annotations

import re

_INLINE = "a abbr b big code del em font i ins mark s small span strike strong sub sup tt u wbr"
_BLOCKS = (
    "address article blockquote body br caption center col colgroup dd details div dl dt figure "
    "figcaption h1 h2 h3 h4 h5 h6 head hr html img input label legend li ol p pre section summary "
    "table tbody td tfoot th thead tr ul"
)
_HIDDEN = re.compile(r"<!--.*?-->|<(style|script)\b.*?</\1\s*>", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(
    r"""<(?P<closing>/?)(?P<name>[a-z][\w:-]*+)"""
    r"""(?P<attributes>(?:\s++[\w:-]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s<>]++))?+;?+)*+)\s*+/?>""",
    re.IGNORECASE,
)


def without_tags(text: str) -> str:
    """Its entities, such as `&amp;`, are left for the caller."""
    closed = {name.lower() for name in re.findall(r"</([\w:-]+)", text)}

    def replacement(tag: re.Match[str]) -> str:
        name, attributes = tag["name"].lower(), tag["attributes"]
        is_known = name in _INLINE.split() or name in _BLOCKS.split()
        if name in closed or "=" in attributes or (is_known and not attributes):
            return "" if name in _INLINE.split() else " "
        return tag[0]

    return _TAG.sub(replacement, _HIDDEN.sub(" ", text))
