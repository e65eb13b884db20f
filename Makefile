VENV ?= .venv
PEERS_VENV ?= .venv-peers
# Pass ARGS="--port 8080" to serve, or ARGS="-k hot_swap" to test.
ARGS ?=
# An NVIDIA driver brings in the CUDA libraries, which are several gigabytes. GPU=no leaves them out.
GPU ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes || echo no)
HAS_GPU = $(filter yes,$(GPU))
EXTRAS = train,track$(if $(HAS_GPU),$(COMMA)gpu)
COMMA := ,

# The Pythons that constraints.txt has wheels for, best tested first. Those exist only for CPython with its usual lock.
PYTHONS = 3.13 3.12 3.11 3.14
HAS_WHEELS = -c 'import sys; sys.exit(sys.implementation.name != "cpython" or "t" in sys.abiflags \
	or "%d.%d" % sys.version_info[:2] not in sys.argv)' $(PYTHONS) 2>/dev/null
PYTHON ?= $(shell for p in $(addprefix python,$(PYTHONS)) python3 python; do $$p $(HAS_WHEELS) && echo $$p && break; done)
NEEDED = rcnn-serve needs one of these Pythons: $(sort $(PYTHONS)). Its pinned libraries have wheels for no other.
# For an environment that is there already.
CHECK_VENV = @$(@D)/bin/python $(HAS_WHEELS) || \
	{ echo "$(NEEDED) $(@D) was made with another. Delete it, and run this again." >&2; exit 1; }

# For the development environment. uv is faster, and pip comes with Python.
INSTALL = $(if $(shell command -v uv),uv pip install --quiet --python $(VENV),$(VENV)/bin/python -m pip install --disable-pip-version-check)

PYTEST = $(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: install serve test test-all lint format docs check-firefox check-deploy check-bucket check-cameras check-clients check-wheel check-compat parity bench constraints

install: $(VENV)/.installed-gpu-$(GPU)

serve: $(VENV)/.installed-serving-gpu-$(GPU)
	exec $(VENV)/bin/rcnn-serve serve $(ARGS)

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(VENV)/.installed-dev
	$(PYTEST) $(ARGS)

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

format: $(VENV)/.installed-dev
	$(VENV)/bin/ruff format .
	$(VENV)/bin/ruff check --fix .

docs: $(VENV)/.installed-dev
	$(VENV)/bin/mkdocs build

check-firefox: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest tests/app/test_page.py tests/rcnn_serve/label/test_page.py --browser firefox $(ARGS)

check-deploy: $(VENV)/.installed-dev .tools/bin/kube-apiserver
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(VENV)/bin/python -m pytest checks/deploy tests/test_deployment_files.py $(ARGS)

check-bucket: $(VENV)/.installed-dev .tools/bin/minio
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(VENV)/bin/python -m pytest checks/bucket $(ARGS)

check-cameras: $(VENV)/.installed-dev .tools/bin/mediamtx
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(VENV)/bin/python -m pytest checks/cameras $(ARGS)

check-clients: $(VENV)/.installed-dev .tools/label-studio/bin/label-studio
	PATH="$(CURDIR)/.tools/label-studio/bin:$$PATH" $(VENV)/bin/python -m pytest checks/clients $(ARGS)

check-wheel: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest checks/test_wheel.py $(ARGS)

check-compat: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest checks/compat $(ARGS)

parity: $(PEERS_VENV)/.installed-peers
	$(PEERS_VENV)/bin/python -m pytest parity -rP $(ARGS)

bench: $(PEERS_VENV)/.installed-peers
	$(PEERS_VENV)/bin/python -m benchmarks $(ARGS)

# Needs uv. One file serves Linux on x86-64 and Arm, and macOS on Arm.
# TensorFlow's wheels ask for another h5py on each Python, which one resolution cannot express, so they choose it.
constraints:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-emit-package h5py --no-header --no-annotate --quiet --output-file constraints.txt

$(VENV)/bin/python $(PEERS_VENV)/bin/python:
	@$(or $(PYTHON),false) $(HAS_WHEELS) || { echo "$(NEEDED) Get one from python.org, or with" \
		"'uv python install 3.13' or 'brew install python@3.13'. Or name one: make PYTHON=/path/to/python" >&2; exit 1; }
	@$(PYTHON) -m venv $(@:/bin/python=) || { rm -f $@; echo "On Debian and Ubuntu, install python3-venv first." >&2; exit 1; }

$(VENV)/.installed-serving-gpu-$(GPU): pyproject.toml constraints.txt | $(VENV)/bin/python
	$(CHECK_VENV)
	$(VENV)/bin/python -m pip install --disable-pip-version-check -c constraints.txt -e ".$(if $(HAS_GPU),[gpu])"
	@touch $@

$(VENV)/.installed-gpu-$(GPU): pyproject.toml constraints.txt | $(VENV)/bin/python
	$(CHECK_VENV)
	$(VENV)/bin/python -m pip install --disable-pip-version-check -c constraints.txt -e ".[$(EXTRAS)]"
	@touch $@ $(VENV)/.installed-serving-gpu-$(GPU)

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(CHECK_VENV)
	$(INSTALL) -c constraints.txt -e ".[train,track,s3,dev]"
	@touch $@

# PyTorch pins CUDA libraries of its own, so the peers go in first and without the constraints.
$(PEERS_VENV)/.installed-peers: pyproject.toml constraints.txt benchmarks/peers.txt | $(PEERS_VENV)/bin/python
	$(CHECK_VENV)
	$(PEERS_VENV)/bin/python -m pip install --disable-pip-version-check -r benchmarks/peers.txt
	$(PEERS_VENV)/bin/python -m pip install --disable-pip-version-check -c constraints.txt -e ".[$(EXTRAS),dev]"
	@touch $@

.tools/label-studio/bin/label-studio: | .tools/bin/minio
	$(PYTHON) -m venv .tools/label-studio
	.tools/label-studio/bin/python -m pip install --disable-pip-version-check label-studio

.tools/bin/minio .tools/bin/mediamtx: | .tools/bin/kube-apiserver

.tools/bin/kube-apiserver:
	@command -v micromamba >/dev/null || { echo "This check installs its tools with micromamba:" \
		"https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --channel conda-forge \
		kubernetes-server kubernetes-client etcd docker-compose minio-server mediamtx openssl
