"""Reports. A report is a list of `blocks`, which `as_markdown` and `as_html` render."""
