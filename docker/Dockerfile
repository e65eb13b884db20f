# Targets: serve-cpu (the default), serve-gpu and train. Build from the repository's root.

# Any Debian-like image with Python 3.11 or newer. CUDA comes from pip, so the GPU targets need no other base.
ARG BASE_IMAGE=python:3.13-slim-bookworm
# cpu or gpu: the libraries of the train target
ARG TRAIN_ON=cpu

FROM ${BASE_IMAGE} AS cpu-libraries
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONPATH=/opt/rcnn-serve/code \
    PYTHONSAFEPATH=1 \
    PYTHONUNBUFFERED=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    USER=detector \
    HOME=/tmp \
    DETECTOR_HOST=0.0.0.0 \
    DETECTOR_STORE=/model-store \
    DETECTOR_DEFAULT_MODEL_DIR=/opt/rcnn-serve/default-model \
    DETECTOR_WEIGHTS_DIR=/opt/rcnn-serve/weights
# Add tensorflow for serve-cpu to run versions that have no ONNX graph.
ARG EXTRAS=s3,gcs
WORKDIR /opt/project
# Without the source, this layer is rebuilt only when the dependencies change.
COPY pyproject.toml constraints.txt ./
RUN touch README.md LICENSE \
    && python3 -m venv /opt/venv \
    && pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]" \
    && find /opt/venv -path '*/tests/*' -name '*.pyc' -delete \
    && useradd --uid 10001 --user-group --no-create-home detector \
    && install -d -o detector -g detector /model-store /runs /data \
    && install -d -m 1777 /cache
COPY docker/as-store-owner /usr/local/bin/
WORKDIR /

FROM cpu-libraries AS gpu-libraries
RUN pip install --no-cache-dir --constraint /opt/project/constraints.txt "/opt/project[gpu]"
# GKE mounts the driver in /usr/local/nvidia, and does not tell the loader.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM cpu-libraries AS default-model
COPY model /opt/rcnn-serve/code/model
RUN HF_HUB_CACHE=/tmp/hub python -m model.bundled "$DETECTOR_DEFAULT_MODEL_DIR"

FROM default-model AS product
COPY app /opt/rcnn-serve/code/app
COPY training /opt/rcnn-serve/code/training
COPY rcnn_serve /opt/rcnn-serve/code/rcnn_serve
RUN python -m compileall -q /opt/rcnn-serve/code && chmod -R a+rX /opt/rcnn-serve

# hadolint ignore=DL3006
FROM ${TRAIN_ON}-libraries AS train-libraries
RUN pip install --no-cache-dir --constraint /opt/project/constraints.txt "/opt/project[train]"

# Only training reads these files: a version holds all the weights that it needs.
FROM train-libraries AS training-weights
COPY --from=default-model /tmp/hub /tmp/hub
COPY model /opt/rcnn-serve/code/model
RUN HF_HUB_CACHE=/tmp/hub python -c "from model.network import dinov2; dinov2.fetch(dinov2.WEIGHTS)" \
    && install -D -m 644 /tmp/hub/models--facebook--detr-resnet-50/snapshots/*/model.safetensors \
        "$DETECTOR_WEIGHTS_DIR/facebook/detr-resnet-50/model.safetensors" \
    && install -D -m 644 /tmp/hub/models--facebook--dinov2-small/snapshots/*/model.safetensors \
        "$DETECTOR_WEIGHTS_DIR/facebook/dinov2-small/model.safetensors"

FROM train-libraries AS train
COPY --from=product /opt/rcnn-serve /opt/rcnn-serve
COPY --from=training-weights /opt/rcnn-serve/weights /opt/rcnn-serve/weights
ENV XDG_CACHE_HOME=/cache
USER 10001:10001
ENTRYPOINT ["python", "-m", "training.run"]

FROM gpu-libraries AS serve-gpu
COPY --from=product /opt/rcnn-serve /opt/rcnn-serve
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=10m CMD ["python", "-m", "app.probe"]
CMD ["python", "-m", "app"]

FROM cpu-libraries AS serve-cpu
COPY --from=product /opt/rcnn-serve /opt/rcnn-serve
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=2m CMD ["python", "-m", "app.probe"]
CMD ["python", "-m", "app"]
