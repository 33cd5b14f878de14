"""Views of an answer: JSON, CSV and HTML."""
