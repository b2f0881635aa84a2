"""Commands for a first look."""

from evaltap.cli.output import print_json


def schema() -> None:
    """Print the JSON Schema of the suite file, for editors."""
    from evaltap.suite.file import suite_json_schema

    print_json(suite_json_schema())
