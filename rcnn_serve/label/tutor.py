"""What the learner does next: suggest for the open photo, learn, prepare the coming ones, or look at more."""

import contextlib
import itertools
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from model.errors import UserError
from rcnn_serve.label.messages import Activity, Change, Coming, Report, Start, Suggestions
from training.curation.online import OnlineLearner
from training.curation.suggester import Suggester
from training.curation.variety import Variety

_COMING = 4  # photos that have their suggestions ready
_SURVEYED, _SURVEYED_FOR_EACH = 200, 20  # photos to choose among: at first, and more for each that is opened
_REMEMBERED = 500  # of the photos that were labelled before, those that count as covered
_SURVEY_SECONDS = 1.0  # between two rounds of learning
_ROUND = 20  # steps


class Tutor:
    def __init__(self, start: Start, inbox: "queue.SimpleQueue[Change]", report: Callable[[Report], None]) -> None:
        self._names, self._inbox, self._report = start.names, inbox, report
        self._suggester, self._variety = Suggester(start.root), Variety()
        self._opened: str | None = None
        self._taken: dict[str, None] = {}  # the confirmed photos and the opened ones, in order
        self._looked_at: set[str] = set()
        self._suggested: dict[str, int] = {}  # with which of the suggester's versions
        self._uncertainties: dict[str, float] = {}
        self._is_ordered = False
        self._warming: Future[OnlineLearner] | None = None
        self._activity = Activity("starting")

    def run(self) -> None:
        self._take(self._inbox.get())
        while True:
            self._attend()
            if not self._warming and not self._suggester.is_warm:
                # It takes a core for a while, in which the user draws the first boxes.
                self._warming = ThreadPoolExecutor(1).submit(self._suggester.warm_up, self._names)
            if self._warming and self._warming.done():
                self._suggester.take_learner(self._warming.result())
                self._warming = None
            if has_learnt := bool(self._suggester.owed):
                self._learn()
            self._prepare_coming()
            has_looked = not self._warming and self._survey()  # that would hold up the learner's start
            if not (has_looked or has_learnt):
                self._say("starting" if self._warming else "ready")
                self._suggester.save()
                with contextlib.suppress(queue.Empty):
                    self._take(self._inbox.get(timeout=0.1 if self._warming else None))

    def _take(self, change: Change) -> None:
        version = self._suggester.version
        self._suggester.change(change.classes, change.labels)
        self._is_ordered &= version == self._suggester.version
        self._opened = change.opened or self._opened
        if new := [name for name in (*change.labels, change.opened) if name and name not in self._taken]:
            self._taken |= dict.fromkeys(new)
            self._is_ordered = False

    def _attend(self) -> None:
        """To the user, who comes before all other work."""
        while not self._inbox.empty():
            self._take(self._inbox.get())
        if self._opened and self._opened not in self._suggester.labels:
            self._suggest(self._opened)

    def _learn(self) -> None:
        self._say("learning")
        for _ in range(_ROUND):
            self._suggester.step()
            self._attend()
        self._suggester.settle()
        self._is_ordered = False
        self._attend()
        self._say("learning")

    def _suggest(self, name: str) -> None:
        if self._suggested.get(name) != self._suggester.version:
            self._suggested[name] = self._suggester.version
            boxes, self._uncertainties[name] = self._suggester.suggest(name)
            self._report(Suggestions(name, boxes))

    def _prepare_coming(self) -> None:
        if self._is_ordered:
            return
        self._is_ordered = True
        coming = list(itertools.islice(self._variety.order(self._taken, self._variety.glimpses), _COMING))
        spare = (name for name in self._names if name not in self._taken and name not in coming)
        spare_names = list(itertools.islice(spare, _COMING - len(coming)))
        for name in coming + spare_names:
            self._suggest(name)
            self._attend()
        self._report(Coming([*self._variety.order(self._taken, coming, self._uncertainties), *spare_names]))

    def _survey(self) -> bool:
        """Whether there was anything left to look at."""
        end, looked = time.monotonic() + _SURVEY_SECONDS, False
        for name in self._unseen():
            self._looked_at.add(name)
            with contextlib.suppress(UserError):  # the page says what is wrong with it
                self._variety.glimpses[name] = self._suggester.glimpse(name)
            looked = True
            if time.monotonic() > end or not self._inbox.empty():
                return True
        self._is_ordered &= not looked
        return looked

    def _unseen(self) -> Iterator[str]:
        taken = list(self._taken)[-_REMEMBERED:]
        others = (name for name in self._names if name not in self._taken)
        pool = itertools.islice(others, _SURVEYED + _SURVEYED_FOR_EACH * min(len(taken), len(self._suggested)))
        return iter([name for name in itertools.chain(taken, pool) if name not in self._looked_at])

    def _say(self, state: str) -> None:
        if (activity := Activity(state, self._suggester.learnt)) != self._activity:
            self._activity = activity
            self._report(activity)
