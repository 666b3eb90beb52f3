"""Users' tables and named data sets, from their files to the numbers that a model takes."""

READING_OPTIONS = ("encoding", "delimiter", "decimal", "header_row", "sheet")
"""The options of `table.open_sheet`, which configs and commands pass on."""
