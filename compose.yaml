# docker compose up                                               serve on the CPU
# docker compose -f compose.yaml -f docker/compose.gpu.yaml up    serve on a GPU
# docker compose run --rm train --data data/NAME                  train, and swap
# docker compose run --rm store pin 1                             roll back; also `evaluate` and `predict`
# docker compose --profile tensorboard up                         also TensorBoard, on port 6006
name: rcnn-serve

# A container starts as root only to become the owner of ./model-store: see docker/as-store-owner.
x-confined: &confined
  user: "0:0"
  cap_drop: [ALL]
  cap_add: [SETUID, SETGID]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777"]

x-shared-variables: &shared-variables
  XDG_CACHE_HOME: /cache
  DETECTOR_STORE: ${DETECTOR_STORE:-/model-store}
  # For a store in a bucket. With no value, each is passed on only if it is set.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

x-serving-image: &serving-image
  image: rcnn-serve:serve-cpu
  build: {context: ., dockerfile: docker/Dockerfile, args: {EXTRAS: "${EXTRAS:-s3,gcs}"}, target: serve-cpu}

x-training-image: &training-image
  image: rcnn-serve:train
  build: {context: ., dockerfile: docker/Dockerfile, target: train}
  pull_policy: build

# Commands start in /, so model-store, runs and data are named as they are on the host.
x-command: &command
  <<: *confined
  profiles: [commands]
  pull_policy: never  # built only if it is missing: a rollback must not wait for a build
  environment: *shared-variables
  volumes:
    - ./model-store:/model-store
    - ./runs:/runs
    - ${DATA:-./data}:/data:ro
    - features:/cache

services:
  detector:
    <<: [*serving-image, *confined]
    pull_policy: build
    entrypoint: [as-store-owner]
    command: [python, -m, app]
    ports: ["${BIND:-${DETECTOR_PUBLISHED_ON:-127.0.0.1}}:${DETECTOR_PORT:-8000}:${DETECTOR_PORT:-8000}"]
    volumes:
      - ./model-store:/model-store
      - cache:/cache
      # The host's folder. While none is named, the store stands in, and nothing is captured.
      - {type: bind, source: "${DETECTOR_CAPTURE_DIR:-./model-store}", target: /captured, bind: {create_host_path: false}}
    # Every setting, from the shell or from .env. An empty one keeps its default.
    environment:
      <<: *shared-variables
      # If other machines can reach that address, the service needs a key, or to be allowed to have none.
      DETECTOR_PUBLISHED_ON: ${BIND:-${DETECTOR_PUBLISHED_ON:-127.0.0.1}}
      DETECTOR_HOST: ${DETECTOR_HOST:-0.0.0.0}
      DETECTOR_PORT: ${DETECTOR_PORT:-8000}
      DETECTOR_CAPTURE_DIR: ${DETECTOR_CAPTURE_DIR:+/captured}
      DETECTOR_DEFAULT_MODEL_DIR: ${DETECTOR_DEFAULT_MODEL_DIR:-/opt/rcnn-serve/default-model}
      DETECTOR_ALLOW_NO_KEY: ${DETECTOR_ALLOW_NO_KEY:-}
      DETECTOR_DEVICE: ${DETECTOR_DEVICE:-}
      DETECTOR_BACKEND: ${DETECTOR_BACKEND:-}
      DETECTOR_PRECISION: ${DETECTOR_PRECISION:-}
      DETECTOR_IMAGE_SIZE: ${DETECTOR_IMAGE_SIZE:-}
      DETECTOR_DEFAULT_MODEL: ${DETECTOR_DEFAULT_MODEL:-}
      DETECTOR_POLL_SECONDS: ${DETECTOR_POLL_SECONDS:-}
      DETECTOR_MAX_LOADED_VERSIONS: ${DETECTOR_MAX_LOADED_VERSIONS:-}
      DETECTOR_MAX_BATCH: ${DETECTOR_MAX_BATCH:-}
      DETECTOR_BATCH_WAIT_MS: ${DETECTOR_BATCH_WAIT_MS:-}
      DETECTOR_MAX_QUEUE: ${DETECTOR_MAX_QUEUE:-}
      DETECTOR_MAX_BODY_MIB: ${DETECTOR_MAX_BODY_MIB:-}
      DETECTOR_MAX_IMAGES: ${DETECTOR_MAX_IMAGES:-}
      DETECTOR_MAX_MEGAPIXELS: ${DETECTOR_MAX_MEGAPIXELS:-}
      DETECTOR_MEMORY_BUDGET_MIB: ${DETECTOR_MEMORY_BUDGET_MIB:-}
      DETECTOR_UPLOAD_TIMEOUT: ${DETECTOR_UPLOAD_TIMEOUT:-}
      DETECTOR_IDLE_TIMEOUT: ${DETECTOR_IDLE_TIMEOUT:-}
      DETECTOR_REQUEST_TIMEOUT: ${DETECTOR_REQUEST_TIMEOUT:-}
      DETECTOR_WORKER_TIMEOUT: ${DETECTOR_WORKER_TIMEOUT:-}
      DETECTOR_LOAD_TIMEOUT: ${DETECTOR_LOAD_TIMEOUT:-}
      DETECTOR_CAPTURE_LIMIT_MIB: ${DETECTOR_CAPTURE_LIMIT_MIB:-}
      DETECTOR_CAPTURE_SHARE: ${DETECTOR_CAPTURE_SHARE:-}
      DETECTOR_LABEL_STUDIO_URL: ${DETECTOR_LABEL_STUDIO_URL:-}
      DETECTOR_CORS_ORIGINS: ${DETECTOR_CORS_ORIGINS:-}
      DETECTOR_LOG_LEVEL: ${DETECTOR_LOG_LEVEL:-}
      DETECTOR_LOG_FORMAT: ${DETECTOR_LOG_FORMAT:-}
      DETECTOR_API_KEY: ${DETECTOR_API_KEY:-}
      DETECTOR_ADMIN_TOKEN: ${DETECTOR_ADMIN_TOKEN:-}
      DETECTOR_LABEL_STUDIO_TOKEN: ${DETECTOR_LABEL_STUDIO_TOKEN:-}
    restart: unless-stopped
    stop_grace_period: 75s

  store:
    <<: [*serving-image, *command]
    entrypoint: [as-store-owner, rcnn-serve, store]

  predict:
    <<: [*serving-image, *command]
    entrypoint: [as-store-owner, rcnn-serve, predict]

  evaluate:
    <<: [*training-image, *command]
    entrypoint: [as-store-owner, rcnn-serve, evaluate]

  train:
    <<: [*training-image, *command]
    profiles: [train]
    entrypoint: [as-store-owner, python, -m, training.run]
    stop_grace_period: 2m

  tensorboard:
    <<: [*training-image, *command]
    profiles: [tensorboard]
    entrypoint: [as-store-owner, tensorboard, --logdir, /runs, --host, 0.0.0.0, --port, "6006"]
    init: true
    # The init process stays root, and may pass SIGTERM on to another user only with KILL.
    cap_add: [SETUID, SETGID, KILL]
    # Whatever BIND says: it has no key, and shows the training photos.
    ports: ["127.0.0.1:6006:6006"]

volumes:
  features:
  # A GPU's compiled programs, and the copies of a bucket's versions.
  cache:
