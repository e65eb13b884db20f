"""Errors that carry their HTTP status."""

from fastapi.responses import JSONResponse

DEEPSTACK = "/v1/vision"


class ServiceError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self, path: str) -> JSONResponse:
        """In the shape that the clients of this path read."""
        body: dict[str, object] = {"success": False} if path.startswith(DEEPSTACK) else {}
        headers = {503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}
        return JSONResponse(
            body | {"error": str(self).encode(errors="replace").decode()}, self.status, headers.get(self.status)
        )


class ClientLeftError(ServiceError):
    """Nobody reads the reply; the status, which is nginx's, is for the metrics."""

    def __init__(self) -> None:
        super().__init__(499, "The client closed the connection.")
