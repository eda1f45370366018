site_name: rl-shaping
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true}
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-chtml.js
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: source
nav:
  - Start:
      - index.md
      - choosing.md
      - running.md
      - wrapping.md
      - sb3.md
  - Methods:
      - potentials.md
      - bonuses.md
      - oni.md
      - caption-baselines.md
      - episode-judge.md
      - generated-code.md
      - language.md
      - learned-rewards.md
      - guards.md
      - writing-a-method.md
  - Tools:
      - audit.md
      - sweeps.md
      - benchmark.md
      - clusters.md
      - servers.md
      - labels.md
      - demonstrations.md
  - Tasks:
      - compiled.md
      - minigrid.md
      - instructions.md
      - nethack.md
  - Results:
      - results.md
      - bonus-results.md
      - learned-results.md
      - judge-model.md
      - speed.md
  - Reference:
      - api.md
      - architecture.md
