"""How a template's indentation becomes that of its output, and where long lines break.

In a template, tags and C's braces both nest by four spaces:

    if (ready) {                              if (ready) {
        {% for name in names %}                   a = 0;
            {{ name }} = 0;           ->          b = 0;
        {% endfor %}                          }
    }

The spaces that a tag adds to its body are taken off, and those of the C stay. A value, an
`include` or a `call` that has a line to itself is indented there as a whole, however many lines it
has, and leaves no line if it is empty. A `{%-` on the next line makes a value part of a longer one.
"""

import re
from functools import partial

from jinja2.ext import Extension

_LEVEL = 4
_WIDTH = 140
_LONG_LINE = re.compile(rf"^.{{{_WIDTH + 1},}}", re.MULTILINE)
_OPENING = re.compile(r"\{%-? (?:call|for|if|macro|with)\b")
_CLOSING = re.compile(r"\{%-? end(?:call|for|if|macro|with)\b")
_WHOLE_VALUE = re.compile(r"\{\{ [^{}]* \}\}|\{% include .* %\}")


def indented(text: str, width: int) -> str:
    """Whole lines, without the blank ones at either end."""
    text, margin = text.strip("\n"), " " * width
    if not text:
        return ""
    lines = margin + text.replace("\n", f"\n{margin}") + "\n"
    return lines.replace(f"\n{margin}\n", "\n\n")


def wrapped(source: str) -> str:
    """C with its long lines broken at spaces."""
    return _LONG_LINE.sub(lambda line: _broken(line[0]), source)


def _broken(line: str) -> str:
    is_directive = line.startswith("#")
    # A directive goes on in the first column, as it may be within a string.
    margin = "" if is_directive else " " * (len(line) - len(line.lstrip()) + _LEVEL)
    lines = []
    while len(line) > _WIDTH:
        spaces = [at for at in range(len(margin), _WIDTH - 1) if line[at] == " "]
        if not spaces:
            break
        at = max(spaces, key=partial(_merit_of_break, line))
        lines.append(line[:at])
        line = margin + line[at:].lstrip()
    return (" \\\n" if is_directive else "\n").join([*lines, line])


def _merit_of_break(line: str, at: int) -> tuple[bool, int, int]:
    """After a comma, within the fewest parentheses, and as late as possible."""
    depth = line.count("(", 0, at) - line.count(")", 0, at)
    if line[at - 1] == ",":
        return True, -depth, at
    return False, 0, at


class Indentation(Extension):
    """Rewrites each template before Jinja reads it. The environment needs the filter `indented`."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        # For each open tag, the column of the template that is the first of the output.
        margins = [0]
        lines, rewritten = source.split("\n"), []
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            text = line.lstrip(" ")
            column = len(line) - len(text)
            width = max(column - margins[-1], 0)
            opened = len(_OPENING.findall(text)) - len(_CLOSING.findall(text))
            if opened < 0:
                margins.pop()
            elif opened and text.startswith(("{% call", "{% macro")):
                margins.append(column + _LEVEL)
            elif opened:
                margins.append(margins[-1] + _LEVEL)
            is_whole = _WHOLE_VALUE.fullmatch(text) and not following.lstrip().startswith("{%-")
            if is_whole or text.startswith("{% call"):
                text = f"{{% filter indented({width}) %}}{text}"
            if is_whole or text.endswith("endcall %}"):
                text += "{% endfilter %}"
            rewritten.append(" " * width + text if text else "")
        return "\n".join(rewritten)
