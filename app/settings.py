"""Settings, from `KINDRED_*` environment variables."""

import re
from importlib.util import find_spec
from typing import Literal, Self

import platformdirs
from pydantic import Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

_TEAM_AND_KEY = re.compile(r"\s*([\w.-]{1,64}):([!-~]+)\s*", re.ASCII)


class Settings(BaseSettings):
    # Inputs stay out of error messages, since some are secrets.
    model_config = SettingsConfigDict(
        env_prefix="KINDRED_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    threads: int | None = Field(None, ge=1)
    memory_bytes: int | None = Field(None, ge=1 << 20)
    max_queue: int = Field(256, ge=0)
    max_body_bytes: int = Field(1 << 30, ge=1)
    store: SecretStr = SecretStr(platformdirs.user_state_dir("kindred"))
    store_max_bytes: int = Field(10 << 30, ge=0)
    ttl_seconds: float = Field(86_400, gt=0, le=1e10)
    drain_seconds: float = Field(25, ge=0)
    api_keys: SecretStr = SecretStr("")
    auth: Literal["on", "off"] = "on"
    sources: str = ""
    dask_address: str | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.teams_by_key() and self.auth == "off":
            raise ValueError("KINDRED_AUTH=off would make KINDRED_API_KEYS idle; set only one")
        return self

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if not all(re.match(r"/|s3://[^/]", root) for root in self.source_roots()):
            raise ValueError("KINDRED_SOURCES should list absolute folders and s3://bucket/prefix")
        if self.dask_address and find_spec("distributed") is None:
            raise ValueError("KINDRED_DASK_ADDRESS needs Kindred installed with its `dask` extra")
        return self

    def source_roots(self) -> list[str]:
        return [root.strip() for root in self.sources.split(",") if root.strip()]

    def teams_by_key(self) -> dict[str, str]:
        text, teams = self.api_keys.get_secret_value(), dict[str, str]()
        for item in text.split(",") if text else ():
            match = _TEAM_AND_KEY.fullmatch(item)
            if match is None or teams.setdefault(match[2], match[1]) != match[1]:
                raise ValueError(
                    "KINDRED_API_KEYS should be team:key,team:key,... with no key in two teams"
                )
        return teams
