"""Prediction from neighbours under a distance, and with a local fit, that are learned."""
