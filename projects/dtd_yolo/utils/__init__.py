"""Provide helpers for errors, files, threads, progress and URLs, without importing torch."""
