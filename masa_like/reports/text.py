"""Users' text, made fit to show and to store."""

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from unicodedata import category

from masa_like.errors import InvalidValueError

REDACTED = "<redacted>"
_UNSHOWN = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = frozenset(map(chr, (*range(0x202A, 0x202F), *range(0x2066, 0x206A))))

# These match a name in snake case. Tasks have keys, tokens and secrets of their own, as in
# key_pos, pad_token and secret_door, so such a word counts only at the end or after a qualifier.
_SECRET = re.compile(
    r"pass_?(word|wd|phrase|code)|credential|authori[sz]ation|(api|app|client)_?secret"
    r"|(api|access|auth|bearer|encryption|licen[cs]e|private|secret|signing|ssh)_?(key|token)"
    r"|(^|_)(auth|bearer|cookies?|creds|pass|pwd|secrets?|token)_?\d*$"
)
_ORDINARY = re.compile(
    r"_(dir|env|file|length|name|path)$|(^|_)(bos|cls|end|eos|mask|pad|sep|start|stop|unk)_token$"
)
_SECRET_IF_RANDOM = re.compile(r"(^|_)(key|token|secret|sig|signature)(_|$)")
_LOGIN = re.compile(r"(://(?:[^\s/:@]*:)?)[^\s/]*(?=@)")
_SCHEME = re.compile(r"\b(Bearer )[\w.~+/=-]{8,}")
_PAIR = re.compile(
    r"""(?<![\w-])(--[\w-]{1,64} +|[\w-]{1,64}(?:=['"]?|['"]: ?['"]))"""
    r"""((?<=['"])[^'"]+|[^\s&;'"=?][^\s&;'"?]{0,9999})"""
)


def printable(text: str) -> str:
    """Escape what a terminal would obey, or what would move the text around it."""
    return "".join(
        repr(each)[1:-1] if category(each) in _UNSHOWN or each in _REORDERING else each
        for each in text
    )


def in_markdown(text: str) -> str:
    """Escape markup, and break up what a code host would make a link, a mention or an emoji."""
    # An underscore inside a word means nothing, and names are full of them.
    text = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    text = escape(text, quote=False)
    return re.sub(r"(?i)(@|\\#|:(?=[/a-z+])|www(?=\.))", r"\1&#8288;", text)


def markdown_table(rows: Sequence[Sequence[str]]) -> list[str]:
    lines = [f"| {' | '.join(map(in_markdown, cells))} |" for cells in rows]
    return [lines[0], "|" + "---|" * len(rows[0]), *lines[1:]]


def html_table(rows: Sequence[Sequence[str]], style: str = "") -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        each = (f"<{tag}{style}>{escape(printable(cell))}</{tag}>" for cell in cells)
        return f"<tr>{''.join(each)}</tr>"

    body = "\n".join(line("td", cells) for cells in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def in_notebook(title: str, rows: Sequence[Sequence[str]], notes: Iterable[str]) -> str:
    table = html_table(rows, ' style="text-align: left; white-space: pre"')
    after = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # The classes keep notebooks from reading a user's dollar signs as mathematics.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<p><b>{escape(title)}</b></p>{table}{after}</div>"


def in_spreadsheet(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return re.sub(r"^(?=\s*[=+\-@])", "'", printable(text))


def redacted(data: object, name: str = "") -> object:
    """Return plain data without its secrets, which are known by their names at any depth."""
    if _is_secret(name, data):
        return REDACTED
    if isinstance(data, Mapping):
        return {key: redacted(each, str(key)) for key, each in data.items()}
    if isinstance(data, list | tuple):
        # An item may name the next, as in a command's arguments or a header.
        names = [x if isinstance(x, str) and re.match("-|X-|Authoriz", x) else "" for x in data]
        return list(map(redacted, data, ["", *names]))
    return redacted_text(data) if isinstance(data, str) else data


def redacted_text(text: str) -> str:
    """Return text without the passwords of its URLs, or the values of pairs such as token=x."""

    for pattern in (_LOGIN, _SCHEME):
        text = pattern.sub(rf"\1{REDACTED}", text)
    kept, done, at = "", 0, 0
    while found := _PAIR.search(text, at):
        at = found.start(2)  # An ordinary value may hold pairs too, as a URL does.
        if _is_secret(found[1], found[2]):
            kept += text[done:at] + REDACTED
            done = at = found.end()
    return kept + text[done:]


def _is_secret(name: str, value: object) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")
    is_small = isinstance(value, int | float) and abs(value) < 1000
    if not name or is_small or not value or _ORDINARY.search(name):
        return False
    word = value if isinstance(value, str) and " " not in value else ""
    is_random = len(word) >= 32 or (len(word) >= 12 and sum(map(str.isdigit, word)) >= 3)
    return bool(_SECRET.search(name) or (is_random and _SECRET_IF_RANDOM.search(name)))


def refuse_redacted(env_kwargs: Mapping[str, object]) -> None:
    """Refuse to make an environment from a stored task that has lost a secret."""
    for name, value in env_kwargs.items():
        if isinstance(value, str | list | dict) and REDACTED in str(value):
            raise InvalidValueError(
                f"The task's env_kwargs[{name!r}] held a secret, which was not saved. Give it "
                "again: on the command line with --env-kwarg KEY=VALUE, and in Python by passing "
                f"a Task that has it, as in task.replace(env_kwargs={{{name!r}: ...}})."
            )
