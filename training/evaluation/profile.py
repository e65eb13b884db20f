"""What a version finds in its validation images, for the service to set beside what it finds in use."""

from collections.abc import Sequence

import numpy as np

from model.imaging.detections import Detections
from model.inference.filtering import Filter
from model.store.manifest import SCORE_EDGES, Description, Profile


def profile(results: Sequence[Detections], description: Description) -> Profile:
    served = [Filter().apply(found, description) for found in results]
    scores = np.concatenate([found.scores for found in served])
    counts = np.bincount(np.concatenate([found.classes for found in served]), minlength=len(description.classes))
    return Profile(
        images=len(served),
        empty_share=round(sum(not len(found.scores) for found in served) / len(served), 4),
        detections_per_image=dict(zip(description.classes, (counts / len(served)).round(4).tolist(), strict=True)),
        score_shares=[round(float((scores <= edge).mean()), 4) for edge in SCORE_EDGES] if len(scores) else [],
    )
