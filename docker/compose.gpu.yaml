# An override, since a GPU reservation stops a container from starting on a host without one.
x-gpu: &gpu
  resources:
    reservations:
      devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

x-serving-image: &serving-image
  image: rcnn-serve:serve-gpu
  build: {target: serve-gpu}

x-training-image: &training-image
  image: rcnn-serve:train-gpu
  build: {args: {TRAIN_ON: gpu}}

services:
  detector:
    <<: *serving-image
    environment:
      DETECTOR_DEVICE: ${DETECTOR_DEVICE:-gpu}
    deploy: *gpu

  store: *serving-image

  predict:
    <<: *serving-image
    deploy: *gpu

  evaluate:
    <<: *training-image
    deploy: *gpu

  train:
    <<: *training-image
    entrypoint: [as-store-owner, python, -m, training.run, --device, gpu]
    deploy: *gpu
    # NCCL, which joins several GPUs, needs more shared and locked memory than Docker gives.
    shm_size: 1gb
    ulimits: {memlock: -1}
