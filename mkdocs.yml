site_name: masa_like
site_description: A safety layer for reinforcement learning on Gymnasium
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
exclude_docs: "*.py"
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: true
            show_bases: false
            show_source: false
            filters: ["!^_"]
nav:
  - index.md
  - Tasks:
      - make-env.md
      - constraints.md
      - formulas.md
      - cookbook.md
      - environments.md
      - navigation.md
      - multiagent.md
      - own-models.md
      - plugins.md
  - Learning:
      - wrappers.md
      - training.md
      - experiments.md
      - shaping.md
      - shields.md
      - vector.md
      - adapters.md
  - Evidence:
      - evaluate.md
      - logs.md
      - guarantees.md
      - model-checking.md
      - video.md
      - cli.md
  - Reference:
      - api.md
      - limits.md
      - benchmarks.md
      - migration.md
      - design.md
