"""The status page: one document, so that a browser can show it before it has the token."""

import base64
import hashlib
from importlib import resources
from typing import NamedTuple


class Page(NamedTuple):
    html: str
    policy: str  # a Content-Security-Policy that lets nothing run but this page's own code


def assemble() -> Page:
    html, style, charts, panels, main = (
        resources.files(__name__).joinpath(name).read_text("utf-8")
        for name in ("index.html", "style.css", "charts.js", "panels.js", "main.js")
    )
    script = charts + panels + main
    return Page(
        html.replace("/* style */", style).replace("/* script */", script),
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'",
    )


def _source(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
