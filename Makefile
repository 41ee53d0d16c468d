PYTHON ?= python3
BIN := .venv/bin
PROTOS ?= $(wildcard protos/halfsight/wire/v1/*.proto)
GENERATED ?= pkg

.PHONY: install demo test lint protos protos-current

install: .venv/with-tools

.venv/with-product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/with-tools: .venv/with-product
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: .venv/with-product
	$(BIN)/halfsight demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install protos-current
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint

protos: install
	PATH="$(BIN):$$PATH" python -m grpc_tools.protoc --proto_path=protos \
		--python_out=$(GENERATED) --grpc_python_out=$(GENERATED) \
		--mypy_out=quiet:$(GENERATED) --mypy_grpc_out=quiet:$(GENERATED) $(PROTOS)

protos-current: install
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && \
	$(MAKE) --silent protos GENERATED="$$fresh" && \
	diff -r -x __init__.py -x __pycache__ "$$fresh/halfsight/wire/v1" pkg/halfsight/wire/v1
