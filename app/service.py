"""Assembling the FastAPI application."""

import contextlib
from collections.abc import AsyncIterator
from importlib import metadata
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from app.api import calls, deepstack, detect, hugging_face, label_studio, open_inference, operate, parameters
from app.api.bodies import Bodies
from app.api.label_studio_images import connect
from app.api.middleware import RequestMiddleware
from app.api.parts import Parts
from app.errors import ServiceError
from app.liveness import Liveness
from app.serving.decoding import ImagePipeline
from app.serving.detect import Serving
from app.serving.memory import Memory
from app.serving.observer import Observer
from app.settings import Settings
from app.versions.reconciler import Reconciler
from app.versions.state import State
from model.store.watcher import Watcher

_STATIC = Path(__file__).with_name("static")
_PAGE_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"


def create_app(settings: Settings) -> FastAPI:
    watcher = Watcher(settings.store)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Nothing here waits for a model: uvicorn listens only once start-up has finished.
        state, liveness, memory = State(), Liveness(), Memory(settings.memory_budget_mib)
        observer, reconciler = Observer(state, settings), Reconciler(state, watcher, settings, liveness)
        serving = Serving(state, ImagePipeline(memory, settings.max_megapixels), observer)
        async with connect(settings) as studio:
            app.state.parts = Parts(
                settings, Bodies(settings), memory, serving, observer, state, reconciler, watcher, liveness, studio
            )
            yield
        observer.close()
        await reconciler.stop()

    app: FastAPI = FastAPIOffline(
        title="rcnn-serve",
        summary="Faster R-CNN object detection",
        version=_version(),
        lifespan=lifespan,
        redoc_url=None,
    )
    for module in (detect, operate, open_inference, deepstack, hugging_face, label_studio):
        app.include_router(module.router)
    app.add_api_route("/", _page, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (ServiceError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _error_reply)
    if origins := [origin.strip() for origin in settings.cors_origins.split(",") if origin.strip()]:
        exposed = ["X-Request-ID", "X-Model-Version", "Retry-After", parameters.IGNORED_HEADER, calls.NOTES_HEADER]
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed
        )
    app.add_middleware(RequestMiddleware)
    return app


def _version() -> str:
    try:
        return metadata.version("rcnn-serve")
    except metadata.PackageNotFoundError:  # run from a checkout that was never installed
        return "0+unknown"


async def _page() -> Response:
    return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})


async def _error_reply(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    if isinstance(error, ServiceError):
        return error.response(path)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return ServiceError(422, f"{first['loc'][-1]}: {first['msg']}.").response(path)
    assert isinstance(error, HTTPException)
    response = ServiceError(error.status_code, f"{error.detail}: {request.method} {path}. See /docs.").response(path)
    response.headers.update(error.headers or {})
    return response
