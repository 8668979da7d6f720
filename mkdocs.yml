site_name: slabfit
site_description: Exact, fast spike-and-slab regression
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - admonition
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            members_order: source
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start:
      - Start: index.md
      - Which model do I need?: choosing.md
      - Coming from another tool: coming-from.md
  - Jobs:
      - The effect of a treatment: treatment.md
      - Yes or no: models/binomial.md
      - Ordered levels: models/ordinal.md
      - Several classes: models/multinomial.md
      - Time to an event: models/cox.md
      - Counts: models/poisson.md
      - Counts that vary more: models/negative-binomial.md
      - Random effects: models/random-effects.md
      - Groups and text columns: groups.md
      - Interactions: interactions.md
      - Curves: curves.md
      - Fine-mapping: fine-mapping.md
      - Summary statistics: summary-statistics.md
      - Scans: scans.md
      - Colocalisation: colocalisation.md
  - Fitting:
      - Data: data.md
      - Formulas: formula.md
      - The prior: prior.md
      - Convergence: convergence.md
      - Command line: command-line.md
      - scikit-learn: scikit-learn.md
  - Models:
      - Families: models/families.md
      - Independent normal errors: models/normal.md
      - Serial and group correlation: models/correlation.md
      - Relatives: models/kinship.md
      - Repeated measures: models/repeated-measures.md
      - Several responses: models/responses.md
      - A sparse graph: models/graph.md
      - Heavy tails and unknown densities: models/density.md
      - Changing variance: models/variance.md
      - Smooth curves: models/smooth.md
      - Measurement error: models/measurement-error.md
  - Results:
      - Reading a result: results.md
      - Prediction: prediction.md
      - Plots and the report: plots.md
      - Checking a fit: checking.md
      - Saving: saving.md
  - Evidence:
      - The method: method.md
      - Correctness: correctness.md
      - Benchmarks: benchmarks.md
      - The theorems: theory.md
  - Limits: limits.md
  - Reference: reference.md
