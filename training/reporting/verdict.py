"""Three plain sentences on a model: how good it is, where it fails, and what to label next."""

from collections.abc import Sequence

import numpy as np

from training.evaluation.scores import Scores


def sentences(scores: Scores, confusion: np.ndarray) -> list[str]:
    """`confusion` counts [labelled class, detected class], with the background last."""
    names: Sequence[str] = list(scores.classes)
    objects, detected, right = confusion[:-1].sum(), confusion[:, :-1].sum(), np.trace(confusion[:-1, :-1])
    if not objects:
        return ["The scored images hold no labelled objects.", "So nothing shows where the model fails.", "Label some."]
    quality = f"The model finds {right} of the {objects} labelled objects ({right / objects:.0%})"
    quality += f", and {right / detected:.0%} of what it reports is right." if detected else "."

    mistakes = confusion - np.diag(np.diag(confusion))
    if not mistakes.any():
        return [
            quality,
            "It makes no mistake on these images.",
            "Label photos from other places or times, to test it harder.",
        ]
    labelled, found = np.unravel_index(mistakes.argmax(), mistakes.shape)
    if found == len(names):
        failure, advice = (
            f"missing “{names[labelled]}”",
            f"more photos of “{names[labelled]}”, like the missed ones below",
        )
    elif labelled == len(names):
        failure = f"reporting “{names[found]}” where none is labelled"
        advice = f"any “{names[found]}” below that lacks its box, and add photos of what is mistaken for one"
    else:
        failure = f"taking “{names[labelled]}” for “{names[found]}”"
        advice = f"more photos of both “{names[labelled]}” and “{names[found]}”"
    where = f"Its commonest mistake is {failure} ({mistakes.max()} of {mistakes.sum()} mistakes)"
    if scores.silent:
        silent = ", ".join(f"“{name}”" for name in scores.silent)
        where, advice = f"{where}, and it never detects {silent}", f"more photos of {silent}"
    return [quality, f"{where}.", f"Next, label {advice}."]
