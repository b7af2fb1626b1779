"""The public interface as data: `python tests/interface.py > tests/interfaces/VERSION.json`."""

import inspect
import json

import dcosim
from dcosim._cli import main


def _parameters(function):
    """Each parameter's name, kind and default, in order."""
    return [
        [name, each.kind.name, None if each.default is each.empty else _plain(each.default)]
        for name, each in inspect.signature(function).parameters.items()
    ]


def _plain(default):
    return "unchanged" if type(default) is object else repr(default)


def _is_ours(value):
    function = getattr(value, "fget", None) or getattr(value, "func", value)
    return getattr(function, "__module__", "").startswith("dcosim")


def _describe(name, value):
    if inspect.ismodule(value):
        for inner in value.__all__:
            yield from _describe(f"{name}.{inner}", getattr(value, inner))
    elif not inspect.isclass(value):
        yield name, _parameters(value) if inspect.isfunction(value) else []
    else:
        yield name, _parameters(value) if hasattr(value, "fit") else []
        for base in value.__mro__[1:] if issubclass(value, Exception) else ():
            yield f"{name} is a {base.__name__}", []
        for member in [*dir(value), *getattr(value, "__dataclass_fields__", ())]:
            found = inspect.getattr_static(value, member, None)
            if not member.startswith("_") and not issubclass(value, Exception):
                is_method = inspect.isfunction(found) and _is_ours(found)
                if found is None or _is_ours(found):
                    yield f"{name}.{member}", _parameters(found) if is_method else []


def _flags():
    for name, command in main.commands.items():
        for place, parameter in enumerate(command.params):
            if parameter.param_type_name == "argument":
                yield f"dcosim {name}, argument {place}", []
                continue
            for flag in [*parameter.opts, *parameter.secondary_opts]:
                yield f"dcosim {name} {flag}", []
                for choice in getattr(parameter.type, "choices", ()):
                    yield f"dcosim {name} {flag} {choice}", []


def interface():
    return dict([*_describe("dcosim", dcosim), *_flags()])


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in interface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
