"""A study's README.md is a page for a Git host. It quotes the stored tables, and computes no score of its own."""
