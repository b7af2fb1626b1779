"""Showing values safely: escaped text, templates, and the reprs in a notebook."""
