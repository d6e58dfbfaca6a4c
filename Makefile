PYTHON ?= $(shell for python in python3.11 python3.12 python3; do \
	$$python -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null \
	&& echo $$python && break; done)
UV_VERSION = 0.13.15
# uv does not read pip's settings.
INDEXES = $(if $(PIP_INDEX_URL),--default-index $(PIP_INDEX_URL)) $(addprefix --find-links ,$(PIP_FIND_LINKS))
VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
TARGETS ?= base transformers nemo funasr

.PHONY: demo install install-models test test-all lint images pins

demo: install
	@.venv/bin/python -m prebake_airflow recipes/demo.yaml

install: .venv/.installed
install-models: .venv-models/.installed

.venv/.installed: requirements/dev.txt
.venv-models/.installed: requirements/models.txt
%/.installed: pyproject.toml
	@test -n "$(PYTHON)" || { echo "prebake needs Python 3.11 or 3.12. Name one: make PYTHON=/path/to/python"; exit 1; }
	test -x $*/bin/pip || $(PYTHON) -m venv $*
	$*/bin/pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)
	$*/bin/uv pip install --quiet --python $* --compile-bytecode $(INDEXES) -r $(filter %.txt,$^) -e .
	@touch $@

test: install
	.venv/bin/pytest -n 2 --dist loadfile -m "not models and not docker"

test-all: install install-models
	.venv/bin/pytest -n 2 --dist loadfile -m "not models"
	.venv-models/bin/pytest -m models tests/models

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

images:
	for target in $(TARGETS); do \
		docker build $(BUILD_ARGS) -f containers/worker.Dockerfile --target $$target -t prebake-$$target:$(VERSION) . || exit; \
	done

pins: install
	requirements/compile
