"""The commands' output, progress display, confirmation prompt and parsing of times."""
