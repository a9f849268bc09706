"""A plan as one self-contained page. Text from the model reaches it only escaped or as JSON, and the page's policy
lets it run nothing but its own script and fetch nothing at all.
"""

import base64
import hashlib
import json
from html import escape
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

from tensorplan._text import format_bytes, parse_bytes
from tensorplan.report._data import describe

if TYPE_CHECKING:
    from tensorplan._model import Model
    from tensorplan._plan import Plan

__all__ = ["html", "notebook"]

_SCRIPTS = ("data.js", "charts.js", "page.js")


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def html(model: "Model", plan: "Plan", *, budget: int | str | None = None, before: "Plan | None" = None) -> str:
    """The report on a plan of this model, as a whole HTML document in ASCII.

    A `budget` for everything resident, with the tail of TFLite Micro's arena, is drawn as a line. `before` is a plan to
    compare with, of any model, and its curve takes the place of the file's order.

    Raises `PlanError` if the plan is for another model. An unsafe plan is drawn as it is.
    """
    data = describe(model, plan, None if budget is None else parse_bytes(budget), before)
    least = "at least " if plan.needs_bounds else ""
    style = _asset("page.css")
    script = "\n".join(map(_asset, _SCRIPTS))
    page = Template(_asset("page.html")).substitute(
        title=escape(data["title"]),
        summary=f"The arena takes {least}{format_bytes(plan.arena_bytes)} ({plan.arena_bytes} bytes).",
        style=style,
        style_digest=_digest(style),
        script=script,
        script_digest=_digest(script),
        # Without "<", nothing in the data can end its element or open a comment.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def notebook(model: "Model", plan: "Plan") -> str:
    """The same page as an HTML fragment: a frame that can neither see nor change the document around it."""
    return (
        '<iframe title="Memory plan" sandbox="allow-scripts" style="width:100%;height:960px;border:0;resize:vertical" '
        f'srcdoc="{escape(html(model, plan))}"></iframe>'
    )
