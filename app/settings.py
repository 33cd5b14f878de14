"""Settings, from `KINDRED_*` environment variables."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self

import platformdirs
from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.errors import did_you_mean
from app.keys import parse_keys

_PREFIX = "KINDRED_"
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/\s*]+|\*")
# Kubernetes sets these for every service whose name begins with kindred.
_SERVICE_LINK = re.compile(r"\w*_(SERVICE_(HOST|PORT\w*)|PORT_\d+_\w+)=.*|\w*_PORT=\w+://.*")


class Settings(BaseSettings):
    # Inputs stay out of error messages, since some are secrets.
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, frozen=True, hide_input_in_errors=True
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
    api_keys_file: Path | None = None
    auth: Literal["on", "off"] = "on"
    cors_origins: str = ""
    root_path: str = Field("", pattern=r"^[\w./~-]*$")
    sources: str = ""
    dask_address: str | None = None

    @field_validator("root_path")
    @classmethod
    def _with_leading_slash(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.has_keys and self.auth == "off":
            raise ValueError("KINDRED_AUTH=off would make the keys idle; set only one")
        if self.api_keys.get_secret_value() and self.api_keys_file is not None:
            raise ValueError("Set KINDRED_API_KEYS or KINDRED_API_KEYS_FILE, not both")
        name = "KINDRED_API_KEYS" if self.api_keys_file is None else "KINDRED_API_KEYS_FILE"
        try:
            wrong = parse_keys(self.keys_text())[1]
        except OSError as error:
            raise ValueError(f"{name} cannot be read: {error.strerror}") from None
        if wrong:
            raise ValueError(
                f"{name} should list team:key or team:key:read, with no key given two meanings; "
                f"line {wrong[0]} does not"
            )
        return self

    @model_validator(mode="after")
    def _check_origins(self) -> Self:
        if not all(map(_ORIGIN.fullmatch, self.origins())):
            raise ValueError("KINDRED_CORS_ORIGINS should list origins like https://example.com")
        if "*" in self.origins() and not self.has_keys:
            raise ValueError("KINDRED_CORS_ORIGINS=* needs keys, or any site could read the models")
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

    def origins(self) -> list[str]:
        listed = self.cors_origins.lower().split(",")
        return [origin.strip().rstrip("/") for origin in listed if origin.strip()]

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys.get_secret_value()) or self.api_keys_file is not None

    def keys_text(self) -> str:
        if self.api_keys_file is None:
            return self.api_keys.get_secret_value()
        return self.api_keys_file.read_text("utf-8-sig", "replace")


def unknown_variables(environment: Mapping[str, str]) -> list[str]:
    """Write a sentence on each `KINDRED_*` variable that is no setting."""
    known = [name.upper() for name in Settings.model_fields]
    return [
        f"{name} is not a setting, and has no effect."
        + did_you_mean(name.upper().removeprefix(_PREFIX), known).replace(" '", f" '{_PREFIX}")
        for name, value in sorted(environment.items())
        if name.upper().startswith(_PREFIX)
        and name.upper().removeprefix(_PREFIX) not in known
        and not _SERVICE_LINK.fullmatch(f"{name}={value}")
    ]
