site_name: convexreg
theme: readthedocs
nav:
  - index.md
  - How to:
      - verify-a-proof.md
      - prototype-a-penalty.md
      - more-models.md
      - any-cvxpy-problem.md
      - audit-a-solver.md
      - choose-and-infer.md
  - Reference:
      - mathematics.md
      - certificates.md
      - conventions.md
      - command-line.md
      - api.md
      - architecture.md
      - changelog.md
  - Results:
      - papers.md
      - scorecards.md
      - performance.md
validation:
  anchors: warn
  omitted_files: warn
