# Each target builds its own virtual environment. `make demo STORE=redis://localhost` uses Redis.
PYTHON ?= python3
PYTEST_ARGS ?= -n auto

.PHONY: demo test test-slow lint bench clean

demo: .venv-demo/ready
	@DEDUP_STORE="$$STORE" .venv-demo/bin/python example_project/demo.py

test: .venv-test/ready
	.venv-test/bin/python -m pytest $(PYTEST_ARGS)

test-slow: .venv-slow/ready
	.venv-slow/bin/python -m pytest -m slow $(PYTEST_ARGS)

lint: .venv-lint/ready
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(BENCH_ARGS)

clean:
	rm -rf .venv-*

EXTRAS_test = [test]
EXTRAS_slow = [test,slow]
EXTRAS_lint = [lint]
EXTRAS_bench = [test,bench]

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --disable-pip-version-check -e ".$(EXTRAS_$*)"
	@touch $@
