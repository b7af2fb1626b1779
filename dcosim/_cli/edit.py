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
    from .sheets import EditedTable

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


def name_and_number(text: str) -> tuple[str, int]:
    name, number = text.rsplit("=", 1)
    return name, int(number)


def _repeatable(name: str, kind: Any, metavar: str, help: str) -> options.Decorator:
    def convert(text: str) -> Any:
        try:
            return kind(text)
        except ValueError:
            raise click.BadParameter(f"{text!r} is not like {metavar}.") from None

    return click.option(name, type=convert, multiple=True, metavar=metavar, help=help)


def _make_edits(
    revision: "Revision", level: int, sheets: dict[str, "EditedTable"], **edits: Any
) -> None:
    from .._estimators.clusterer import clusters_of

    model, given = revision.model, dict(edits["rename"])
    if "titles" in sheets:
        for own_level, changed in sheets["titles"].titles(clusters_of(model), level).items():
            model.rename(changed, own_level)
    if given:
        model.rename(given, level)
    moves = sheets["moves"].moves(clusters_of(model)) if "moves" in sheets else {}
    if moves := moves | dict(edits["move"]):
        model.move(moves, revision.all_rows())
    for clusters in edits["merge"]:
        model.merge(clusters)
        # A title that comes with the merge is meant for the whole, however small its part.
        titles = [given[cluster] for cluster in sorted(clusters) if cluster in given]
        if titles and clusters_of(model).named.get(min(clusters)) != titles[0]:
            model.rename({min(clusters): titles[0]})
    for cluster, n_parts in edits["split"]:
        model.split(cluster, revision.all_rows(), n_parts)
    for clusters in edits["dissolve"]:
        model.dissolve(clusters, revision.all_rows())
    for clusters in edits["set_aside"]:
        model.set_aside(clusters)
    if edits["coarsen"] is not None:
        model.coarsen(edits["coarsen"])


@click.command()
@click.argument("place", metavar="DIR")
@click.option("--titles", metavar="FILE", help="Take the titles of an edited clusters.csv.")
@_repeatable("--rename", number_and_title, "3=TITLE", "Give a cluster a title.")
@click.option("--level", default=0, metavar="N", help="Name and print the groups of this level.")
@click.option("--moves", metavar="FILE", help="Move rows by a table of name and cluster.")
@_repeatable("--move", name_and_number, "NAME=3", "Put a row in a cluster.")
@_repeatable("--merge", numbers, "3,7", "Join clusters under the lowest number.")
@_repeatable("--split", number_and_parts, "5[=PARTS]", "Divide a cluster, in two by default.")
@_repeatable("--dissolve", numbers, "9[,12]", "Send their rows to the best other clusters.")
@_repeatable("--set-aside", numbers, "9[,12]", "Give their rows, and new ones like them, -1.")
@click.option("--coarsen", type=int, metavar="N", help="Merge along the tree until N are left.")
@click.option("--undo", is_flag=True, help="Take back the last edit or update.")
@options.excel
@options.revising
def edit(place: str, undo: bool, level: int, excel: bool, running: _Options, **edits: Any) -> None:
    """Name, join, divide or drop the clusters in DIR, or move rows, and write its files again.

    Edits are made in the order listed below, all or none, and most may be repeated.
    """
    with session(running, place):
        from .._estimators.clusterer import clusters_of
        from .revising import Revision
        from .sheets import EditedTable
        from .topics import print_topics

        wanted = [name for name, value in edits.items() if value not in (None, ())]
        if undo and wanted:
            raise InputError("--undo goes alone. Make the other edits after it.")
        flags = [f"--{name.replace('_', '-')}" for name in wanted]
        if level and (others := [flag for flag in flags if flag not in ("--rename", "--titles")]):
            raise InputError(f"{others[0]} works on the clusters of level 0. Leave out --level.")
        sheets: dict[str, EditedTable] = {
            name: EditedTable.read(edits[name]) for name in ("titles", "moves") if name in wanted
        }
        taken_in = [own for each in sheets.values() for own in each.own_file_of(place)]
        revision = Revision.of(place, flags, excel, running, taken_in)
        request = repr((undo, level, edits))
        clusters_of(revision.model).groups_at(level)  # refuses a level that it lacks
        if revision.is_pending(request):
            log.info("That was done before the interruption; only the files are left to write")
        elif undo:
            say("Undone: " + "; ".join(revision.undo(request)), err=True)
        else:
            before = revision.changes
            _make_edits(revision, level, sheets, **edits)
            if wanted and revision.changes == before:
                log.warning("Nothing changed. If you edited a table, save it first")
                wanted = []
            revision.save(request)
        print_topics(revision.publish(), level)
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
