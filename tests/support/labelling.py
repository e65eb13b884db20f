"""The labelling page's routes on a real port, with a learner that a test can foresee.

As a program, this is that learner. It suggests the boxes of the photo that was confirmed last, for every photo.
"""

import contextlib
import json
import pickle
import socket
import sys
import threading

from model.imaging.detections import LabelledBox
from rcnn_serve.label.messages import Activity, Coming, Suggestions

TOKEN = "secret"
FAILS = [sys.executable, "-c", "raise SystemExit(1)"]


def box(label, xmin, ymin, xmax, ymax, **more):
    return {"label": label, "points": [[xmin, ymin], [xmax, ymax]], "shape_type": "rectangle", **more}


def saved(path):
    """A label file's shapes as (label, x, y, x, y, ...), in whole pixels. None if there is no file."""
    if not path.exists():
        return None
    shapes = json.loads(path.read_text())["shapes"]
    return [(shape["label"], *(round(value) for point in shape["points"] for value in point)) for shape in shapes]


class Labeller:
    def __init__(self, http, session):
        self.http, self.session, self.address = http, session, str(http.base_url).replace("api/", f"#{TOKEN}")

    def call(self, method, path, status=200, **body):
        response = self.http.request(method, path, json=body or None)
        assert response.status_code == status, response.text
        return response.json()

    def id(self, name):
        return self.session.photos.named(name).id

    def open(self, name):
        return self.call("POST", f"/photos/{self.id(name)}/open")

    def save(self, name, shapes, status=200, **more):
        body = {"shapes": shapes, "revision": more.pop("revision", None) or self.open(name)["revision"], **more}
        return self.call("PUT", f"/photos/{self.id(name)}", status, **body)

    def confirm(self, name, shapes, **more):
        return self.save(name, shapes, confirm=True, **more)

    def state(self):
        return self.call("GET", "/state")


@contextlib.contextmanager
def labelling(folder, classes=(), learns=False, train=FAILS, audit=FAILS, warn=lambda _: None, masks="default"):
    import httpx2
    import uvicorn

    from model import children
    from rcnn_serve.label.outliner import Outliner
    from rcnn_serve.label.photos import HOME, Photos
    from rcnn_serve.label.routes import create_app
    from rcnn_serve.label.session import Commands, Session
    from training.datasets.records import Choices

    (folder / HOME).mkdir(exist_ok=True)
    commands = Commands(children.command(__name__), train, audit, folder.with_name("report.html"))
    session = Session(Photos(folder, Choices(), warn), classes, commands)
    if learns:
        session.start_learner()
    app = create_app(session, TOKEN, Outliner(masks))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.closing(session):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url, headers = f"http://127.0.0.1:{listener.getsockname()[1]}/api", {"Authorization": f"Bearer {TOKEN}"}
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            with httpx2.Client(base_url=url, headers=headers, timeout=60, verify=False) as http:
                yield Labeller(http, session)
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def _learn():
    def report(message):
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.buffer.flush()

    start = pickle.load(sys.stdin.buffer)
    report(Coming(sorted(start.names)))
    report(Activity("ready"))
    with contextlib.suppress(EOFError):
        while change := pickle.load(sys.stdin.buffer):
            if "crash" in change.classes:
                raise SystemExit(9)
            for labels in filter(None, change.labels.values()):
                for name in start.names:
                    report(Suggestions(name, [LabelledBox(label.name, 0.8, *label.box) for label in labels]))
                report(Activity("ready", 1))


if __name__ == "__main__":
    _learn()
