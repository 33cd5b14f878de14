"""Settings, from `KINDRED_*` environment variables."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KINDRED_", env_ignore_empty=True, frozen=True)

    threads: int | None = Field(None, ge=1, description="Compute threads; by default the CPU quota")
    max_body_bytes: int = Field(1 << 30, ge=1, description="Also after decompression")
    ttl_seconds: float = Field(86_400, gt=0, le=1e10, description="Life of what has no name")
