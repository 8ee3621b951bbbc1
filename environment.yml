# From the top of the checkout: conda env create -f environment.yml
name: bncore
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:  # conda-forge has no numba for this Python yet
      - --editable .
      # for the tests
      - dask[distributed]
      - hypothesis
      - openpyxl
      - pyagrum==3.3.1
