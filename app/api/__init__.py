"""HTTP only: routes, bodies, problems. The one home of FastAPI."""
