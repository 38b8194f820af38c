"""Just enough lexing of a user's SQL rule to find its names and its `:me`, outside strings and comments."""

import re

_TOKEN = re.compile(
    r"""(?P<text> --[^\n]* | /\*.*?\*/ | [eE]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*'
                | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ | :: )
      | (?P<me> :me\b )
      | (?: "(?P<quoted> (?:[^"]|"")+ )" | (?P<word> [^\W\d][\w$]* ) ) (?P<dot> \s*\.(?!\s*\*) )?
      | (?P<bracket> [()] )""",
    re.VERBOSE | re.DOTALL,
)


def identifiers(rule: str) -> set[str]:
    """Every name that does not just qualify another, as Postgres would fold it."""
    return {
        token["quoted"].replace('""', '"') if token["quoted"] else token["word"].lower()
        for token in _TOKEN.finditer(rule)
        if (token["quoted"] or token["word"]) and not token["dot"]
    }


def is_balanced(rule: str) -> bool:
    """Whether the rule stays inside the brackets that are put round it."""
    depth = 0
    for token in _TOKEN.finditer(rule):
        depth += {"(": 1, ")": -1}.get(token["bracket"], 0)
        if depth < 0:
            return False
    return depth == 0


def bind(rule: str, me: str = ":me") -> str:
    """The rule in brackets, with an expression in place of `:me`. The line break ends any comment."""
    return "(" + _TOKEN.sub(lambda token: f"({me})" if token["me"] else token[0], rule) + "\n)"
