"""Scoring pipelines under attack, with a cache and a regression gate."""
