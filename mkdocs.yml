site_name: rcnn-serve
site_description: Train a Faster R-CNN on your own images with TensorFlow, and serve it over HTTP
site_dir: build/site
strict: true
theme: readthedocs
plugins: [search]
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md]
exclude_docs: |
  *.py
  __pycache__/
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Start:
      - Tutorial: tutorial.md
      - Installing: install.md
  - Detect:
      - Images: predict.md
      - Video and counting: video.md
      - Masks: masks.md
      - Python API: api.md
  - Train:
      - Labelling: labelling.md
      - Datasets: datasets.md
      - Training: training.md
      - Capturing images: capture.md
  - Serve:
      - The service: service.md
      - Clients: clients.md
      - The model store: store.md
      - Deployment: deployment.md
      - Monitoring: monitoring.md
      - Other runtimes: onnx.md
  - The model:
      - How it works: model.md
      - The default model: model-card.md
      - torchvision: torchvision.md
      - RoI pooling: roi-pooling.md
  - The project:
      - Benchmarks: benchmarks.md
      - Changelog: CHANGELOG.md
      - Development: development.md
