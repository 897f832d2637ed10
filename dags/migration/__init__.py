"""Bringing run folders of format version 1 to the present format. Nothing else knows that one."""
