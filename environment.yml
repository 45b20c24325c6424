# The same environment as `make setup`. Torch comes from PyPI, whose Linux build has CUDA.
name: mcqbook
channels: [conda-forge]
dependencies:
  - python=3.15
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
