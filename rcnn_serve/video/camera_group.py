"""The cameras of one run take turns, so that one that stalls or floods delays no other."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from model.errors import UserError
from model.imaging.search import Note, Skip
from rcnn_serve.video.cameras import Camera
from rcnn_serve.video.frame import Frame

_GRACE_SECONDS = 2.0  # for which the first camera that is up waits for the others, so that mistakes show at the start


class CameraGroup:
    """`sources` are by name, and `frames` the most to read of each. Once it is made, one has a frame.

    A single camera's failure is raised. One among several is tried again, or skipped, while the others go on.
    """

    def __init__(
        self,
        sources: Mapping[str, str],
        every: int,
        fps: float | None,
        skip: Skip,
        note: Note,
        frames: int | None = None,
    ) -> None:
        self._changed, self._skip = threading.Condition(), skip
        self.cameras = [Camera(name, source, every, fps, note, self._changed) for name, source in sources.items()]
        self._queue = deque(self.cameras)  # the one that has waited longest for its turn comes first
        self._left = dict.fromkeys(self.cameras, frames or math.inf)
        for camera in self.cameras:
            camera.start(keeps_trying=len(sources) > 1)
        try:
            with self._changed:
                self._changed.wait_for(lambda: any(c.size for c in self.cameras) or self._have_all_answered())
                self._changed.wait_for(self._have_all_answered, _GRACE_SECONDS)
                if not any(camera.size for camera in self.cameras):
                    raise UserError("\n".join(filter(None, (camera.problem for camera in self.cameras))))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._changed:
            for camera in self.cameras:
                camera.close()

    def rounds(self, most: int, check: Callable[[Camera], None]) -> Iterator[list[Frame]]:
        """Up to `most` frames that are ready, each time. `check` may refuse a camera when its first frame comes."""
        unchecked = set(self.cameras)
        while self._queue:
            with self._changed:
                self._changed.wait_for(lambda: any(camera.has_frame or camera.has_ended for camera in self._queue))
                problems = [self._retire(camera, camera.problem) for camera in self._finished()]
                for camera in [camera for camera in unchecked if camera.size]:
                    unchecked.remove(camera)
                    try:
                        check(camera)
                    except UserError as error:
                        problems.append(self._retire(camera, str(error)))
                frames = self._take(most)
            for problem in filter(None, problems):
                if len(self.cameras) == 1:
                    raise UserError(problem)
                self._skip(problem)
            if frames:
                yield frames

    def _have_all_answered(self) -> bool:
        return all(camera.size or camera.problem or camera.has_ended for camera in self.cameras)

    def _finished(self) -> list[Camera]:
        return [camera for camera in self._queue if camera.has_ended and not camera.has_frame]

    def _retire(self, camera: Camera, problem: str | None) -> str | None:
        camera.close()
        self._queue.remove(camera)
        return problem

    def _take(self, most: int) -> list[Frame]:
        """One from each in turn. Recordings may fill the rest, unless that would keep a live camera waiting."""
        frames: list[Frame] = []
        while ready := [camera for camera in self._queue if camera.has_frame][: most - len(frames)]:
            for camera in ready:
                frame, self._left[camera] = camera.take(), self._left[camera] - 1
                self._queue.remove(camera)
                if self._left[camera]:
                    self._queue.append(camera)
                else:
                    camera.close()
                frames.append(frame if self._left[camera] else replace(frame, is_last=True))
            if any(camera.is_live for camera in self._queue):
                break
        return frames
