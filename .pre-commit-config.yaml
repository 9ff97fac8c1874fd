# The checks of `make lint`, with the tools that it has installed in .venv. Run `make lint` once, then `pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy --strict src
        language: system
        files: ^src/
        pass_filenames: false
      - id: imports
        name: imports point downward
        entry: .venv/bin/lint-imports --no-cache
        language: system
        files: ^src/
        pass_filenames: false
