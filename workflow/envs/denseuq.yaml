# Used only with --software-deployment-method conda, and only in a checkout: it installs that checkout at its pins.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --requirement ../../requirements.txt
      - --editable ../..
