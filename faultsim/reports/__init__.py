"""Results in words, tables and figures: a `Section` for each command, shown in a terminal or saved with a page."""
