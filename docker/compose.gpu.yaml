# An override, since a GPU reservation stops a container from starting on a host without one.
x-gpu: &gpu
  resources:
    reservations:
      devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  detector:
    image: rcnn-serve:serve-gpu
    build: {target: serve-gpu}
    environment: {DETECTOR_DEVICE: gpu}
    deploy: *gpu

  train:
    image: rcnn-serve:train-gpu
    build: {args: {TRAIN_ON: gpu}}
    entrypoint: [as-store-owner, python, -m, training.run, --device, gpu]
    deploy: *gpu
    # NCCL, which joins several GPUs, needs more shared and locked memory than Docker gives.
    shm_size: 1gb
    ulimits: {memlock: -1}
