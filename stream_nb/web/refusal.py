"""A request that gets a 4xx."""

from http import HTTPStatus

from stream_nb.errors import InputError


class Refusal(InputError):
    def __init__(
        self, status: HTTPStatus, reason: str, message: str, index: int | None = None
    ) -> None:
        """`index` is the place of the bad record in a list."""
        super().__init__(message)
        self.status = status
        self.body: dict[str, object] = {"reason": reason, "error": message}
        if index is not None:
            self.body["index"] = index
