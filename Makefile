PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bounds-check lint wheel-check

demo: $(VENV)/.with-core
	$(BIN)/doastream demo

# A file's tests share its running service. BLAS's idle threads would spin on the other workers' cores.
test: $(VENV)/.with-test
	PATH="$(abspath $(BIN)):$$PATH" OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# Numba's cache does not record whether indices are checked, so these kernels get one of their own.
bounds-check: $(VENV)/.with-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(abspath build/bounds-check)" OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --confcutdir tests/dsp \
		tests/dsp/test_any_array.py tests/dsp/test_bounds.py tests/dsp/test_kernels.py tests/dsp/test_routines.py

lint: $(VENV)/.with-dev build/typing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: $(VENV)/.with-dev
	$(BIN)/python scripts/check_wheel.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# mypy cannot follow setuptools' package-dir, so it reads the three folders through links.
build/typing:
	mkdir -p $@/doastream
	ln -s ../../../dsp ../../../service ../../../clients $@/doastream/
