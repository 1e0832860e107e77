"""Readers that turn a store or a table into a `Source`."""
