"""The `dcosim` command. Each subcommand imports the library when it runs, so help is instant."""

import click

from .. import __version__
from . import classify, cleaning, cocluster, edit, lookups, similarity, stores


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="dcosim")
def main() -> None:
    """Co-cluster large sparse matrices: which documents belong together, and with which terms.

    \b
    Start with:  dcosim cocluster INPUT --out DIR
    """


for _command in (
    cocluster.cocluster,
    edit.edit,
    edit.update,
    cocluster.bicluster,
    similarity.similarity,
    lookups.neighbors,
    lookups.search,
    cleaning.duplicates,
    cleaning.export,
    classify.classify,
    classify.predict,
    stores.ingest,
    stores.info,
):
    main.add_command(_command)
