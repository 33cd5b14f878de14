"""Kindred, timed through HTTP, beside its peers, timed in processes of their own."""
