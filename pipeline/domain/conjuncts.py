"""Splitting a SQL condition at its top-level ANDs, and recognising the parts that cannot raise an error."""

import re

_TOKEN = re.compile(
    r"""(?P<comment> --[^\n]* | /\*.*?\*/ )
      | (?P<literal> [eE]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*' | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ | -?\d+(?:\.\d+)?
                   | (?<!:):me\b | now\s*\(\s*\) )
      | (?P<name> (?:"(?:[^"]|"")+" | [^\W\d][\w$]*) (?:\s*\.\s*(?:"(?:[^"]|"")+" | [^\W\d][\w$]*))* )
      | [-+*/<>=~!@\#%^&|`?]+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_DEPTH = {"(": 1, "[": 1, "case": 1, ")": -1, "]": -1, "end": -1}
_HARMLESS_SYMBOLS = {"=", "<>", "!=", "<", ">", "<=", ">=", ",", "(", ")"}
_RISKY_WORDS = {"select", "table", "values", "like", "ilike", "similar", "at", "collate"}
_BEFORE_PLAIN_BRACKET = {"", "(", "in", "and", "or", "not"}


def conjuncts(condition: str) -> list[str]:
    """Return conditions that all hold exactly when this one does."""
    parts, start, depth, in_between = [], 0, 0, False
    for token in _TOKEN.finditer(condition):
        text = token[0].lower()
        depth += _DEPTH.get(text, 0)
        if depth:
            continue
        if text == "or":
            return [condition]
        if text == "and" and not in_between:
            parts.append(condition[start : token.start()])
            start = token.end()
        if text in ("and", "between"):
            in_between = text == "between"
    return [*parts, condition[start:]]


def cannot_raise(condition: str) -> bool:
    """Say whether a condition only compares columns and constants, with no cast, call or subquery."""
    previous = ""
    for token in _TOKEN.finditer(condition):
        if token["comment"]:
            continue
        text = token[0].lower()
        is_harmless = token["literal"] or (text not in _RISKY_WORDS if token["name"] else text in _HARMLESS_SYMBOLS)
        if not is_harmless or (text == "(" and previous not in _BEFORE_PLAIN_BRACKET):
            return False
        previous = text
    return True
