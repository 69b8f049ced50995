PYTHON ?= python3
BIN = .venv/bin

.PHONY: setup demo test lint benchmark

setup: .venv/.installed

.venv/.core: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	@echo "On Linux, torch brings gigabytes of CUDA. Without a GPU, press Ctrl-C, install PyTorch's"
	@echo "CPU build with $(BIN)/pip as its 'Get Started' page says, and repeat this command."
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable .
	touch $@

.venv/.installed: .venv/.core
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable '.[test,carracing,minari,mujoco,pusht]'
	$(BIN)/pip install --constraint constraints.txt --no-deps flappy-bird-gymnasium gym-pusht
	touch $@

demo: .venv/.core
	$(BIN)/eendream render breakout --out demo.gif --overwrite

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile

benchmark: setup
	$(BIN)/python benchmarks/dream_speed.py
	$(BIN)/python benchmarks/commands.py

# mypy cannot follow an editable install's import hook, so it gets the folders laid out as a wheel.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --no-compile --target build/typed .
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p eendream
