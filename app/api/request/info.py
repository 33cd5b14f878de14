"""What is known of a request apart from its body."""

from dataclasses import dataclass

from starlette.types import Scope

from app.keys import Caller
from app.reports.render import Rendered


@dataclass(slots=True)
class RequestInfo:
    headers: dict[bytes, str]
    request_id: str
    address: str | None
    caller: Caller | None = None  # None until the caller has been let in, and on public routes
    route: str = "other"  # as metrics and logs name it
    key: str = ""  # the id or name in the path
    job_id: str | None = None
    answer: Rendered | None = None
    logged: bool = True

    @staticmethod
    def of(scope: Scope) -> RequestInfo:
        info: RequestInfo = scope["kindred"]
        return info

    @property
    def owner(self) -> str:
        assert self.caller is not None
        return self.caller.team

    @property
    def may_change(self) -> bool:
        return self.caller is not None and self.caller.may_change
