"""Options that several commands share. Each group reaches a command as one dict."""

import functools
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import click
from click import Option

from ..errors import InputError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
#: The value of an option that is given without one.
USUAL = "default"


def _group(name: str, *options: Option) -> Decorator:
    """Add the options, and pass those that were given as the dict `name`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def gather(**given: Any) -> Any:
            values = {option.name: given.pop(option.name or "") for option in options}
            chosen = {key: value for key, value in values.items() if value not in (None, ())}
            return command(**given, **{name: chosen})

        # click collects options from the bottom up.
        vars(gather)["__click_params__"] = [
            *getattr(command, "__click_params__", []),
            *options[::-1],
        ]
        return gather

    return decorate


def refuse_unused(given: Collection[str], names: Sequence[str], reason: str) -> None:
    """Refuse any of these options that was given, for it would have no effect."""
    if unused := [name for name in names if name in given]:
        raise InputError(f"--{unused[0].replace('_', '-')} would be ignored: {reason}.")


def refuse_vectors(reading: Collection[str], user: str) -> None:
    """Refuse the options that only `Coclustering` heeds: those for vectors, and for batches."""
    reason = f"{user} goes by the terms or columns alone, and uses no vectors"
    refuse_unused(reading, ("encoder", "vectors", "as_vectors", "pooling"), reason)
    refuse_unused(reading, ("batch",), "only cocluster's default method corrects for batches")


def refuse_notes(reading: Collection[str], preparing: dict[str, Any], user: str) -> None:
    """Refuse the options for what a row has besides its name and its terms."""
    refuse_vectors(reading, user)
    refuse_unused(reading, ("time", "time_format", "keep"), f"{user} carries no fields along")
    if preparing.get("by") != "smi":
        refuse_unused(reading, ("label",), f"{user} uses classes only for --by smi")


def _flag(*names: str, help: str) -> Option:
    return Option(names, is_flag=True, default=None, help=help)


def count_or_share(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)


def _stop_words(text: str) -> str | list[str]:
    if text.lower() == "none":
        return []
    if Path(text).is_file():
        return Path(text).read_text(encoding="utf-8-sig").split()
    return [word.strip() for word in text.split(",")] if "," in text else text.replace("+", ",")


def _pair(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in text.split(","))


_READING = (
    Option(["--format"], help="The file format, if its name does not tell."),
    Option(["--encoding"], help="The text encoding, if it is not UTF-8."),
    Option(["--text"], multiple=True, metavar="FIELD", help="The field of text; repeat to join."),
    Option(["--id"], metavar="FIELD", help="The field of ids."),
    Option(["--label"], metavar="FIELD", help="The field of classes."),
    Option(["--time"], metavar="FIELD", help="The field of dates."),
    Option(["--time-format"], metavar="PATTERN", help="Its form, such as %d/%m/%Y, if in doubt."),
    Option(["--batch"], metavar="FIELD", help="A field whose differences clusters are to ignore."),
    Option(["--keep"], multiple=True, metavar="FIELD", help="A field to carry along; repeatable."),
    Option(["--vectors"], metavar="FIELD|FILE", help="Your own embedding of each row."),
    _flag("--as-vectors", help="INPUT holds a vector for each row, and no terms."),
    Option(["--row"], metavar="FIELD", help="In a long table, the field of rows."),
    Option(["--column"], metavar="FIELD", help="In a long table, the field of columns."),
    Option(["--value"], metavar="FIELD", help="In a long table, the field of values."),
    Option(["--layer"], help="The AnnData layer or MATLAB variable."),
    Option(["--sheet"], metavar="NAME", help="The sheet of a workbook."),
    Option(
        ["--feature-type"],
        multiple=True,
        metavar="KIND",
        help="The features of 10x files to read; repeatable.  [default: Gene Expression]",
    ),
    Option(["--delimiter"], help="The separator of a delimited file."),
    Option(["--decimal"], help="The decimal mark of a delimited file."),
    Option(["--skip-rows"], type=int, help="The number of lines above the header."),
    Option(["--transpose/--no-transpose"], default=None, help="Swap rows and columns."),
)
_TERMS = (
    Option(
        ["--encoder"],
        is_flag=False,
        flag_value=USUAL,
        metavar="[NAME]",
        help="Give texts their meaning by a sentence model: the default one, a name or a folder.",
    ),
    Option(["--pooling"], metavar="mean|cls|max", help="For an encoder that does not say."),
    Option(
        ["--strip"],
        is_flag=False,
        flag_value=USUAL,
        metavar="[PARTS]",
        help="Leave out mail headers, quotes, markup and repeats; or some, as in headers,repeats.",
    ),
    Option(["--min-df"], type=count_or_share, metavar="N|SHARE", help="Drop rarer terms."),
    Option(["--max-df"], type=count_or_share, metavar="N|SHARE", help="Drop commoner terms."),
    Option(["--max-features"], type=int, help="Keep at most this many terms."),
    Option(
        ["--stop-words"],
        type=_stop_words,
        metavar="CHOICE",
        help="Languages or words with commas, english+word, a file, or none.  [default: english]",
    ),
    Option(["--ngram-range"], type=_pair, metavar="MIN,MAX", help="Such as 1,2 for pairs too."),
    Option(["--token-pattern"], metavar="REGEX", help="What a token looks like."),
    Option(["--lowercase/--no-lowercase"], default=None, help="Lower the case.  [default: yes]"),
    _flag("--stem", help="Reduce English words to their stems."),
    Option(["--stem-language"], metavar="LANGUAGE", help="Stem in another language."),
)
_RUNNING = (
    Option(["--memory-limit"], metavar="SIZE", help="The most memory to use, such as 2GB."),
    Option(["--scheduler"], metavar="ADDRESS", help="Run on this dask cluster."),
    Option(["--scratch"], metavar="FOLDER", help="A folder or URL for temporary data."),
    Option(["--block-size"], type=int, help="The side of a tile."),
    Option(["--worker-timeout"], type=float, metavar="SECONDS", help="The wait for workers."),
    _flag("--quiet", "-q", help="Show no progress."),
)
_WRITING = (
    _flag("--dry-run", help="Print the plan, and write nothing."),
    _flag("--overwrite", help="Replace another run's results."),
)

reading = _group("reading", *_READING)
ingesting = _group("reading", *_READING, *_TERMS)
querying = _group("running", *_RUNNING)
running = _group("running", *_WRITING, *_RUNNING)
revising = _group(
    "running", _flag("--overwrite", help="Replace files that were changed by hand."), *_RUNNING
)
preparing = _group(
    "preparing",
    Option(
        ["--weighting"],
        type=click.Choice(["tfidf", "log", "binary", "none"]),
        help="How to weight values.  [default: tfidf for text, otherwise none]",
    ),
    Option(["--keep-columns"], type=click.IntRange(1), metavar="N", help="Use only the best N."),
    Option(["--by"], type=click.Choice(["df", "umi", "smi", "pam"]), help="How to choose them."),
)
xsim = _group(
    "xsim",
    Option(["--n-iter"], type=int, help="XSim: the number of iterations."),
    Option(["--norm"], type=click.Choice(["l1", "l2"]), help="XSim: the norm."),
    Option(["--power"], type=float, help="XSim: the power of the values."),
    Option(["--prune"], type=float, help="XSim: the share to set to 0, from 0 to 1."),
    Option(["--decay"], type=float, help="XSim: a factor on each half step."),
    Option(
        ["--quantile"], type=click.Choice(["approximate", "exact"]), help="XSim: the threshold."
    ),
    Option(["--group-size"], type=int, help="XSim: compare rows in groups, in linear time."),
)
seed = click.option("--seed", type=click.IntRange(0), metavar="N", help="Makes the run repeatable.")
out = click.option("--out", "-o", required=True, metavar="DIR", help="A folder or URL for results.")
excel = click.option("--excel", is_flag=True, help="Write the tables as a workbook too.")
parquet = click.option("--parquet", is_flag=True, help="Write the tables as Parquet too.")
neighbors = click.option(
    "--neighbors",
    type=click.Choice(["auto", "exact", "approximate"]),
    help="Score every pair, or only likely ones.  [default: auto, by size]",
)
