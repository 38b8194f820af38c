"""Just enough lexing of a user's SQL rule to find its names and its `:me`, outside strings and comments."""

import re
import string

_TOKEN = re.compile(
    r"""(?P<text> --[^\n]* | /\*.*?\*/ | [eE]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*'
                | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ | :: )
      | (?P<me> :me\b )
      | (?: "(?P<quoted> (?:[^"]|"")+ )" | (?P<word> [^\W\d][\w$]* ) ) (?P<dot> \s*\.(?!\s*\*) )?
      | (?P<bracket> [()] )""",
    re.VERBOSE | re.DOTALL,
)
_WORD = re.compile(r"[A-Za-z_\x80-\U0010ffff][\w$\x80-\U0010ffff]*")
_QUOTED = re.compile(r'(?=(?<!")"((?:[^"]|""){1,63})")')
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # Postgres folds no other letters


def identifiers(rule: str) -> set[str]:
    """Return every name that does not just qualify another, as Postgres would fold it."""
    return {
        token["quoted"].replace('""', '"') if token["quoted"] else token["word"].translate(_FOLD)
        for token in _TOKEN.finditer(rule)
        if (token["quoted"] or token["word"]) and not token["dot"]
    }


def words(text: str) -> set[str]:
    """Return all that could be a name in SQL or in a function's body, even inside a string."""
    quoted = {name.replace('""', '"') for name in _QUOTED.findall(text)}
    return quoted | {word.translate(_FOLD) for word in _WORD.findall(text)}


def may_name(rule: str, name: str) -> bool:
    """Return False only if the rule certainly does not spell this name, in any case or with any escapes."""
    text = rule.casefold()
    return name.replace('"', '""').casefold() in text or 'u&"' in text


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
