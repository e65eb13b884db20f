"""The page's routes. Everything under /api needs the session's token, which only its own user has seen."""

import json
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, FiniteFloat
from starlette.middleware.trustedhost import TrustedHostMiddleware

from model.errors import UserError
from rcnn_serve.label import pictures
from rcnn_serve.label.classes import checked_name
from rcnn_serve.label.errors import NotFoundError
from rcnn_serve.label.outliner import Outliner
from rcnn_serve.label.photos import Status
from rcnn_serve.label.session import Session
from rcnn_serve.label.shapes import ValidShape

_STATIC = Path(__file__).with_name("static")
_PAGE_POLICY = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; frame-ancestors 'none'"
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
_MOST_SHAPES = 10_000
_LISTED = 60  # photos at a time

Text = Annotated[str, Body(embed=True)]
Corners = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
Shapes = Annotated[list[ValidShape], Field(max_length=_MOST_SHAPES)]


class Saving(BaseModel):
    shapes: Shapes
    revision: str
    confirm: bool = False
    offered: Shapes = []


def create_app(session: Session, token: str, outliner: Outliner) -> FastAPI:
    app = FastAPI(openapi_url=None)
    report = f"/report/{secrets.token_urlsafe()}"  # a link cannot carry the token, so it has a secret of its own
    app.include_router(_photo_routes(session, outliner), prefix="/api/photos")
    app.include_router(_other_routes(session, report), prefix="/api")

    @app.get(report)
    def read_report() -> Response:
        if not session.commands.report.is_file():
            raise NotFoundError("The training has written no report.")
        headers = {"Content-Security-Policy": _REPORT_POLICY}
        return Response(session.commands.report.read_bytes(), media_type="text/html", headers=headers)

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        # No cookie: a browser would send it to every other port of this computer too.
        given = request.headers.get("Authorization", "").encode()
        if request.scope["path"].startswith("/api/") and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            return _json({"detail": "Open the address that `rcnn-serve label` printed. Each start has a new one."}, 401)
        response = await proceed(request)
        response.headers.setdefault("Content-Security-Policy", _PAGE_POLICY)
        response.headers.update(_HEADERS)
        return response

    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    for kind in (UserError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.mount("/", StaticFiles(directory=_STATIC, html=True))
    return app


def _photo_routes(session: Session, outliner: Outliner) -> APIRouter:
    routes, photos = APIRouter(), session.photos

    @routes.get("")
    def search(status: Status | None = None, text: str = "", start: Annotated[int, Query(ge=0)] = 0) -> Response:
        """`text` is part of a photo's name, or the name of a class in it."""
        wanted = text.casefold()
        found = [
            photo
            for photo in photos
            if status in (None, photo.status)
            and (wanted in photo.name.casefold() or any(label.name.casefold() == wanted for label in photo.labels))
        ]
        listed = found[start : start + _LISTED]
        rows = [{"id": p.id, "name": p.name, "status": p.status, "boxes": len(p.labels)} for p in listed]
        return _json({"total": len(found), "start": start, "step": _LISTED, "photos": rows})

    @routes.get("/first")
    def first() -> Response:
        with session.lock:
            return _json({"id": session.guide.first().id})

    @routes.post("/{photo_id}/open")
    def open_photo(photo_id: str) -> Response:
        """A photo that cannot be shown has a `problem`, and still has its neighbours."""
        photo = photos[photo_id]
        try:
            with session.lock:
                found = session.open(photo)
            found["width"], found["height"] = pictures.size(photos.path(photo.name))
        except UserError as error:
            with session.lock:
                found = session.outlook(photo) | {"problem": str(error)}
        return _json(found | {"id": photo.id, "name": photo.name})

    @routes.get("/{photo_id}/picture")
    def picture(photo_id: str, side: Annotated[int, Query(ge=16, le=16_384)] = pictures.PREVIEW) -> Response:
        path = photos.path(photos[photo_id].name)
        pictures.size(path)  # the page fetches the next picture ahead, and will want this as it opens
        content, media_type = pictures.picture(path, side)
        return Response(content, media_type=media_type)

    @routes.put("/{photo_id}")
    def save(photo_id: str, saving: Saving) -> Response:
        sent = saving.model_dump(mode="json", exclude_unset=True)
        for shape in saving.shapes:
            checked_name(shape.label)
        with session.lock:
            photo = photos[photo_id]
            saved = session.save(photo, sent["shapes"], saving.revision, saving.confirm, sent.get("offered", []))
            return _json(saved._asdict() | session.outlook(photo, saving.confirm))

    @routes.post("/{photo_id}/outline")
    def outline(photo_id: str, box: Annotated[Corners, Body(embed=True)]) -> Response:
        return _json(outliner.points(photos.path(photos[photo_id].name), box))

    @routes.post("/{photo_id}/reopen")
    def reopen(photo_id: str, revision: Text) -> Response:
        with session.lock:
            return _json(session.reopen(photos[photo_id], revision)._asdict())

    return routes


def _other_routes(session: Session, report: str) -> APIRouter:
    routes = APIRouter()

    def state(**more: object) -> Response:
        with session.lock:
            return _json(session.state() | more | {"report": report if session.commands.report.is_file() else None})

    @routes.get("/state")
    def poll(photo: str | None = None) -> Response:
        with session.lock:
            return state(outlook=photo and session.outlook(session.photos[photo]))

    @routes.post("/classes")
    def add_class(name: Text) -> Response:
        with session.lock:
            session.classes.include([name := checked_name(name)])
            session.classes_changed()
            return state(name=session.classes.spelling(name))

    @routes.post("/classes/rename")
    def rename_class(name: Text, to: Text) -> Response:
        with session.lock:
            session.classes_changed(session.classes.rename(name, to := checked_name(to)))
            return state(name=session.classes.spelling(to))

    @routes.post("/classes/remove")
    def remove_class(name: Text) -> Response:
        with session.lock:
            session.classes.remove(name)
            session.classes_changed()
            return state()

    @routes.post("/learner")
    def restart_learner() -> Response:
        with session.lock:
            if session.guide.activity.state == "stopped":
                session.start_learner()
            return state()

    @routes.get("/doubts")
    def doubts() -> Response:
        with session.lock:
            return _json(session.open_doubts())

    @routes.delete("/doubts/{doubt_id}")
    def dismiss(doubt_id: str) -> Response:
        with session.lock:
            session.dismiss(doubt_id)
            return state()

    @routes.post("/job")
    def run(kind: Annotated[Literal["publish", "audit"], Body()], force: Annotated[bool, Body()] = False) -> Response:
        train = [*session.commands.train, *(["--force"] if force else [])]
        with session.lock:
            session.run(kind, train if kind == "publish" else session.commands.audit)
            return state()

    @routes.delete("/job")
    def cancel() -> Response:
        if session.job:
            session.job.cancel()
        return state()

    return routes


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, since a file's name need not be Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return _json({"detail": f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}."}, 422)
    if isinstance(error, OSError):
        return _json({"detail": f"The folder cannot be written: {error.strerror}."}, 507)
    return _json({"detail": str(error)}, getattr(error, "status", 422))
