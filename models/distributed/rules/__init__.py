"""The update rules, one a module."""
