"""Splits and metrics, on plain DataFrames."""
