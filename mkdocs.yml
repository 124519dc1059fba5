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
  - Start:
      - index.md
      - walkthrough.md
      - choosing.md
      - glossary.md
      - cli.md
  - Rules:
      - make-env.md
      - constraints.md
      - formulas.md
      - cookbook.md
  - Environments:
      - environments.md
      - navigation.md
      - navigation-shield.md
      - own-models.md
      - arrays.md
      - multiagent.md
      - plugins.md
  - Learning:
      - experiments.md
      - learners.md
      - shields.md
      - simulator.md
      - wrappers.md
      - training.md
      - shaping.md
      - vector.md
      - adapters.md
  - Judging:
      - evaluate.md
      - evidence.md
      - video.md
      - compare.md
      - falsify.md
      - logs.md
      - monitor.md
      - guarantees.md
      - model-checking.md
  - Reference:
      - api.md
      - limits.md
      - benchmarks.md
      - migration.md
      - design.md
