"""An answer other than 200."""

from streamml.core.errors import StreammlError

RETRY_SOON = (b"retry-after", b"1")


class Refusal(StreammlError):
    def __init__(self, status: int, message: str, *headers: tuple[bytes, bytes]) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers
