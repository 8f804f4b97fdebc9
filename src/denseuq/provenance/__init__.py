"""This package records what a result was made from: content hashes, source files and the machine."""
