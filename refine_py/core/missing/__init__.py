"""Blank answers and missed visits."""
