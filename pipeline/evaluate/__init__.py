"""Scores of one map against another."""
