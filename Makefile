# Each target installs what it needs into $(VENV). Only Python 3.11 to 3.14 and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The CUDA version that the driver supports, 12 or 13, picks the CuPy build. `CUDA=` opts out.
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\(1[23]\)\..*/\1/p')
CUPY := $(if $(CUDA),$(VENV)/extra-cuda$(CUDA))

.PHONY: demo test test-pythons lint bench bench-gpu check-gpu sanitize gpu
.NOTPARALLEL:

demo: $(VENV)/extra-examples $(CUPY)
	$(BIN)/python examples/digits.py

test: $(VENV)/extra-test $(CUPY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal $(TESTS)

# The suite on each supported Python. One that is not on the PATH comes from conda-forge.
PYTHONS ?= 3.11 3.12 3.13 3.14
test-pythons: $(PYTHONS:%=test-python%)

test-python%:
	python$* -V >/dev/null 2>&1 || test -d $(VENV)-conda$* || \
	micromamba create -q -y -p $(CURDIR)/$(VENV)-conda$* -c conda-forge python=$*
	PATH="$(CURDIR)/$(VENV)-conda$*/bin:$$PATH" $(MAKE) test PYTHON=python$* VENV=$(VENV)$*

lint: $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/extra-peers
	$(BIN)/python -m benchmarks.compare

bench-gpu: gpu $(VENV)/extra-peers
	$(BIN)/python -m pip install -q "jax[cuda$(CUDA)]"
	$(BIN)/python -m benchmarks.compare --gpu

# Everything that needs a GPU. It goes on after a failure, so that one run reports them all.
check-gpu: gpu
	$(MAKE) --keep-going test sanitize demo bench-gpu

# compute-sanitizer comes with the CUDA toolkit. It cannot see overruns inside CuPy's pool blocks.
sanitize: gpu $(VENV)/extra-test
	compute-sanitizer --error-exitcode 1 $(BIN)/python -c "import cupy, pytest; \
	cupy.cuda.set_allocator(None); raise SystemExit(pytest.main(['-q', 'tests/test_random_programs.py']))"

# Without this check, the GPU tests would skip and the run would look like a pass.
gpu: $(CUPY)
	$(if $(CUDA),,$(error nvidia-smi reports no driver for CUDA 12 or 13))
	$(BIN)/python -c "import cupy; print(cupy.cuda.runtime.getDeviceProperties(0)['name'].decode())"

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# Installs the project with one extra of pyproject.toml.
$(VENV)/extra-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q --editable ".[$*]"
	@touch $@
