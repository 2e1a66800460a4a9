site_name: leastwise
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            inherited_members: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            members_order: source
nav:
  - Start:
      - index.md
      - installing.md
      - tasks.md
      - guide.md
      - switching.md
  - Say the model:
      - data.md
      - formulas.md
      - filling.md
      - panels.md
      - event-studies.md
      - instruments.md
      - penalties.md
      - resistant.md
      - groups.md
      - descent.md
      - combining.md
  - Use the result:
      - inference.md
      - cautions.md
      - after-the-fit.md
      - forecasts.md
      - prediction.md
      - exports.md
      - reports.md
      - sentences.md
      - plots.md
      - tables.md
      - saved-models.md
  - Look it up:
      - command.md
      - python.md
      - reference.md
      - scikit-learn.md
      - dask.md
      - limits.md
  - How it works:
      - accuracy.md
      - benchmarks.md
      - architecture.md
