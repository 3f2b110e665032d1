"""Rows that are products: rows.py describes them to the core, and functions.py has the public functions."""
