"""The `qmlc` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from qml_classifier.cli.app import main

__all__ = ["main"]
