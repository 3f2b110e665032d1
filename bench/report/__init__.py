"""Generates the docs' tables and chart from recorded results."""
