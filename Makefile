PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PYTEST := $(BIN)/pytest --numprocesses 2
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-slow lint

# It generates sounds, then trains, exports, listens and benchmarks, all inside demo/.
demo: $(VENV)/train.installed
	test -f demo/stream.wav || $(BIN)/python -m foil_edge.demo demo
	cd demo && $(BIN)/foil-edge train data --preset tiny --window 1.92
	cd demo && $(BIN)/foil-edge export --int8
	cd demo && $(BIN)/foil-edge listen --input stream.wav
	cd demo && $(BIN)/foil-edge bench
	@echo "To see what it hears: cd demo && $(BIN)/foil-edge listen --web 8080, then open http://127.0.0.1:8080/"

test: $(VENV)/dev.installed
	$(PYTEST) --dist worksteal

# The fault, kill, emulation and install tests.
test-slow: $(VENV)/dev.installed
	$(PYTEST) --dist loadfile -m slow --durations 10

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/%.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable ".[$*]"
	touch $@
