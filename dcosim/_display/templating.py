"""The one Jinja environment. Whatever a template prints is escaped."""

from functools import cache
from typing import Any

import jinja2

from . import text
from .clusters import colour_of


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "colour": colour_of,
        "counted": text.counted,
        "direction": text.direction,
        "name": text.visible_name,
        "number": "{:,}".format,
        "percent": text.percent,
        "plural": text.plural,
        "visible": text.visible,
    }
    return environment


def fill(package: str, template: str, **values: Any) -> str:
    """Render a file from the `templates` folder of a package."""
    return _environment(package).get_template(template).render(values)
