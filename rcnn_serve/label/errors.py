"""Why a request of the page is refused. Each error carries its HTTP status."""

from model.errors import UserError


class RefusedError(UserError):
    status = 422


class NotFoundError(RefusedError):
    status = 404


class ConflictError(RefusedError):
    """The labels on disk are no longer those that the page showed."""

    status = 409
