"""This package writes docs/reference/ from the code. Each page has a module, whose `blocks` gives its Markdown."""
