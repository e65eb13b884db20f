"""The reply of `GET /models`: each version's state, and how a canary and a shadow fare."""

import hashlib
from typing import Any, Literal

from pydantic import BaseModel, Field

from app.serving.shadow import Shadow
from app.versions.problems import problem
from app.versions.state import ModelState
from model.store.routing import Role


class VersionStatus(BaseModel):
    version: int
    status: Literal["active", "loading", "available", "refused", "missing"]
    error: str | None
    classes: list[str]
    metrics: dict[str, Any]
    threshold: float | None = Field(description="The recommended one, which /detect uses by default")
    class_thresholds: dict[str, float] = Field(description="For the classes that have their own")
    masks: bool = Field(False, description="Whether it has a mask head")
    digest: str | None = Field(None, description="Of its files: it tells two stores' versions of one number apart")
    backend: str | None = Field(None, description="What runs it, if it is loaded: tensorflow or onnx")
    precision: str | None = None
    device: str | None = None
    reason: str | None = Field(None, description="Why this backend and precision")

    @classmethod
    def of(cls, model: ModelState, number: int) -> "VersionStatus":
        fields: dict[str, Any] = {"classes": [], "metrics": {}, "threshold": None, "class_thresholds": {}}
        live = model.live if model.live and model.live.number == number else None
        if not live and number not in model.stored:
            return cls(version=number, status="missing", error="It is pinned, but missing from the store.", **fields)
        if manifest := live.manifest if live else model.stored[number].manifest:
            fields = manifest.model_dump(include={*fields})
            fields["masks"] = manifest.has_masks
            fields["digest"] = hashlib.sha256("".join(sorted(manifest.files.values())).encode()).hexdigest()[:16]
        if loaded := live or model.find(number):
            fields |= {name: getattr(loaded.runtime, name) for name in ("backend", "precision", "device", "reason")}
        if live:
            return cls(version=number, status="active", error=None, **fields)
        if error := model.why_refused(number):
            return cls(version=number, status="refused", error=error, **fields)
        return cls(version=number, status="loading" if number in model.loading else "available", error=None, **fields)


class ClassAgreement(BaseModel):
    kept: int = Field(description="Boxes that both versions find")
    gained: int = Field(description="Boxes that only the shadow finds")
    lost: int = Field(description="Boxes that only the live version finds")


class ShadowAgreement(BaseModel):
    """Since this replica began to compare the two, each at its own thresholds."""

    images: int
    skipped: int = Field(description="Sampled, but too large, or there was no spare capacity")
    classes: dict[str, ClassAgreement]
    latency_ms: dict[Literal["live", "shadow"], float] = Field(description="The model's recent median for an image")

    @classmethod
    def of(cls, shadow: Shadow) -> "ShadowAgreement":
        live, tried = (round(1000 * each.admission.seconds_per_image, 1) for each in (shadow.live, shadow.tried))
        return cls(
            images=shadow.agreement.images,
            skipped=shadow.skipped,
            classes={name: ClassAgreement(**counts._asdict()) for name, counts in shadow.agreement.by_class().items()},
            latency_ms={"live": live, "shadow": tried},
        )


class TrialStatus(BaseModel):
    version: int
    share: float
    running: bool = Field(description="Whether it is loaded, and gets its share")
    dropped: str | None = Field(description="Why it gets no more requests")
    agreement: ShadowAgreement | None = Field(None, description="Of a shadow with the live version")

    @classmethod
    def of(cls, model: ModelState, role: Role, shadow: Shadow | None = None) -> "TrialStatus | None":
        if (trial := model.trial(role)) is None:
            return None
        return cls(
            version=trial.version,
            share=trial.share,
            running=bool(model.on_trial(role)),
            dropped=trial.dropped,
            agreement=ShadowAgreement.of(shadow) if shadow else None,
        )


class ModelStatus(BaseModel):
    model: str = Field(description="The one that this reply is about")
    models: list[str] = Field(description="All that the store holds")
    active: int | None
    pinned: int | None
    canary: TrialStatus | None
    shadow: TrialStatus | None
    error: str | None = Field(description="Why nothing is served, or not the pinned version")
    versions: list[VersionStatus]

    @classmethod
    def of(cls, model: ModelState, names: list[str], shadow: Shadow | None) -> "ModelStatus":
        active, pinned = model.live.number if model.live else None, model.routing.pinned
        numbers = sorted(filter(None, {*model.stored, active, pinned}))
        return cls(
            model=model.name,
            models=names,
            active=active,
            pinned=pinned,
            canary=TrialStatus.of(model, "canary"),
            shadow=TrialStatus.of(model, "shadow", shadow),
            error=problem(model),
            versions=[VersionStatus.of(model, number) for number in numbers],
        )
