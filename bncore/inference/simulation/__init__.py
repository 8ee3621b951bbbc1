"""Answers from random samples."""
