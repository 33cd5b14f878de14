"""The ASGI entry point: `uvicorn app.main:app`."""

from app.api.application import create_app

app = create_app()
