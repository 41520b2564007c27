"""Labelled images made from a model of the specimen and of the instrument."""
