"""Writes a trajectory as one record of a trainer's format.

A writer adds to `losses` whatever the record does not hold, and raises `UnfitError` where leaving
that out would teach something wrong.
"""
