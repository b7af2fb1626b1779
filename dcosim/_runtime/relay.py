"""Carrying the warnings of a cluster's tasks to the driver, beside their results."""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

log = logging.getLogger("dcosim")
#: A level of the log or a category of warning, and a text.
Message = tuple[int | type[Warning], str]
#: The running task's messages. A dict keeps them distinct and in order.
HEARD: ContextVar[dict[Message, None] | None] = ContextVar("heard", default=None)
_ON_ERROR = "dcosim_messages"


class _Warned(NamedTuple):
    """A task's result, if the task or one of its inputs warned."""

    value: Any
    messages: tuple[Message, ...]


def _should_log_here(record: logging.LogRecord) -> bool:
    if (heard := HEARD.get()) is None or record.levelno < logging.WARNING:
        return True
    heard[record.levelno, record.getMessage()] = None
    return False


def _show(otherwise: Callable[..., None], message: Any, category: Any, *place: Any) -> None:
    """Replace `warnings.showwarning`, since `catch_warnings` is not thread-safe."""
    if (heard := HEARD.get()) is None:
        otherwise(message, category, *place)
        return
    # A class with a constructor of its own may not take a text.
    plain = next(kind for kind in category.__mro__ if not inspect.isfunction(kind.__init__))
    heard[plain, str(message)] = None


def _unpacked(results: Iterable[Any], heard: dict[Message, None]) -> list[Any]:
    values = []
    for result in results:
        value, messages = result if isinstance(result, _Warned) else (result, ())
        heard.update(dict.fromkeys(messages))
        values.append(value)
    return values


def call_listening(function: Callable[..., Any], inputs: Iterable[Any]) -> Any:
    """Run a task on a worker. Its warnings, and its inputs', go with its result or its error."""
    log.addFilter(_should_log_here)
    if getattr(warnings.showwarning, "func", None) is not _show:
        warnings.showwarning = partial(_show, warnings.showwarning)
    # This changes no rule, but Python forgets what it has shown, perhaps to another driver.
    warnings.simplefilter("default", append=True)
    heard: dict[Message, None] = {}
    token = HEARD.set(heard)
    try:
        value = function(*_unpacked(inputs, heard))
    except Exception as error:
        vars(error)[_ON_ERROR] = tuple(heard)
        raise
    finally:
        HEARD.reset(token)
    return _Warned(value, tuple(heard)) if heard else value


def repeating_warnings(compute: Callable[[], list[Any]]) -> list[Any]:
    """Unwrap the results of `call_listening`, and repeat each distinct warning on the driver."""
    heard: dict[Message, None] = {}
    try:
        return _unpacked(compute(), heard)
    except Exception as error:
        heard = dict.fromkeys(vars(error).pop(_ON_ERROR, ()))
        raise
    finally:
        for kind, text in heard:
            if isinstance(kind, int):
                log.log(kind, "%s", text)
            else:
                warnings.warn(text, kind, stacklevel=3)
