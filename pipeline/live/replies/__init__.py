"""Reads what an agent says to its user, with no model."""
