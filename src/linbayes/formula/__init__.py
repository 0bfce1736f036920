"""Formulas as plain data: their grammar, and the terms that they stand for. Nothing here runs a user's text."""
