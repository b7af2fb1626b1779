"""`dcosim edit` and `dcosim update`: the commands that change a folder of results."""

import logging
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options
from .session import session
from .terminal import say, say_table

if TYPE_CHECKING:
    from .revising import Revision

log = logging.getLogger("dcosim")
_Options = dict[str, Any]


def number_and_title(text: str) -> tuple[int, str]:
    number, title = text.split("=", 1)
    return int(number), title.strip()


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def number_and_parts(text: str) -> tuple[int, int]:
    number, _, parts = text.partition("=")
    return int(number), int(parts or 2)


def _repeatable(name: str, kind: Any, metavar: str, help: str) -> options.Decorator:
    def convert(text: str) -> Any:
        try:
            return kind(text)
        except ValueError:
            raise click.BadParameter(f"{text!r} is not like {metavar}.") from None

    return click.option(name, type=convert, multiple=True, metavar=metavar, help=help)


def _make_edits(revision: "Revision", coarsen: int | None, **edits: Any) -> None:
    model = revision.model
    if edits["rename"]:
        model.rename(dict(edits["rename"]))
    for clusters in edits["merge"]:
        model.merge(clusters)
    for cluster, n_parts in edits["split"]:
        model.split(cluster, revision.all_rows(), n_parts)
    for clusters in edits["set_aside"]:
        model.set_aside(clusters)
    if coarsen is not None:
        model.coarsen(coarsen)


@click.command()
@click.argument("place", metavar="DIR")
@_repeatable("--rename", number_and_title, "3=TITLE", "Give a cluster a title.")
@_repeatable("--merge", numbers, "3,7", "Join clusters under the lowest number.")
@_repeatable("--split", number_and_parts, "5[=PARTS]", "Divide a cluster, in two by default.")
@_repeatable("--set-aside", numbers, "9[,12]", "Give their rows, and new ones like them, -1.")
@click.option("--coarsen", type=int, metavar="N", help="Merge along the tree until N are left.")
@click.option("--undo", is_flag=True, help="Take back the last edit or update.")
@options.excel
@options.revising
def edit(place: str, undo: bool, excel: bool, running: _Options, **edits: Any) -> None:
    """Name, join, divide or drop the clusters in DIR, and write its files again.

    Edits are made in the order listed below, all or none, and each may be repeated.
    """
    with session(running, place):
        from .revising import Revision
        from .topics import print_topics

        wanted = [name for name, value in edits.items() if value not in (None, ())]
        if undo and wanted:
            raise InputError("--undo goes alone. Make the other edits after it.")
        flags = [f"--{name.replace('_', '-')}" for name in wanted]
        revision, request = Revision.of(place, flags, excel, running), repr((undo, edits))
        if revision.is_pending(request):
            log.info("That was done before the interruption; only the files are left to write")
        elif undo:
            say("Undone: " + "; ".join(revision.undo(request)), err=True)
        else:
            _make_edits(revision, **edits)
            revision.save(request)
        print_topics(revision.publish())
        if wanted:
            log.info("To take this back: dcosim edit %s --undo", place)
        revision.close()


@click.command()
@click.argument("place", metavar="DIR")
@click.argument("source", metavar="INPUT")
@options.excel
@options.revising
@options.reading
def update(place: str, source: str, excel: bool, running: _Options, reading: _Options) -> None:
    """Add the rows of INPUT to the clusters in DIR, and say what changed.

    Earlier rows keep their clusters, and clusters their numbers and titles. New subjects get new
    clusters. INPUT is read as the first rows were. `dcosim edit DIR --undo` takes it back.
    """
    with session(running, place):
        from .inputs import new_rows
        from .revising import Revision
        from .topics import PRINTED

        revision = Revision.of(place, ["update"], excel, running)
        model, n_before = revision.model, len(revision.model.labels_)
        model.partial_fit(new_rows(model, source, reading))
        revision.save("update")
        revision.publish()
        revision.close()
        if len(model.labels_) > n_before:
            changes = model.last_update_.query("added > 0").head(PRINTED).itertuples()
            lines = [(c.cluster, c.before, c.added, "new" * c.is_new, c.title) for c in changes]
            say_table(("cluster", "before", "added", "", "title"), lines)
