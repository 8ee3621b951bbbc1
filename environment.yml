# From the top of the checkout: conda env create -f environment.yml
name: bncore
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --editable .
      # for the tests
      - dask[distributed]
      - hypothesis
      - openpyxl
      - pyagrum==3.3.1
