"""Reads the files of other tuners."""
