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
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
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
  - index.md
  - Tutorials:
      - tutorials/own-environment.md
      - tutorials/oni-on-nethack.md
      - tutorials/reward-terms.md
      - tutorials/write-audit-sweep.md
  - How-to guides:
      - guides/install.md
      - guides/choosing.md
      - guides/wrapping.md
      - guides/sb3.md
      - guides/jax-loop.md
      - guides/running.md
      - guides/python.md
      - guides/terms.md
      - guides/comparing.md
      - guides/resuming.md
      - guides/adding-a-task.md
      - guides/compiled.md
      - guides/writing-a-method.md
      - guides/not-learning.md
      - guides/search.md
      - guides/audit.md
      - guides/sweeps.md
      - guides/benchmark.md
      - guides/clusters.md
      - guides/labels.md
      - guides/servers.md
      - guides/demonstrations.md
  - Methods:
      - methods/index.md
      - methods/auto.md
      - methods/potentials.md
      - methods/bonuses.md
      - methods/oni.md
      - methods/judge.md
      - methods/caption-baselines.md
      - methods/episode-judge.md
      - methods/generated-code.md
      - methods/language.md
      - methods/learned-rewards.md
      - methods/multi-fidelity.md
      - methods/imitation.md
      - methods/reward-free.md
      - methods/guards.md
  - Reference:
      - reference/glossary.md
      - reference/api.md
      - reference/commands.md
      - reference/settings.md
      - reference/minigrid.md
      - reference/instructions.md
      - reference/goal-tasks.md
      - reference/nethack.md
      - reference/architecture.md
      - reference/formats.md
  - Results:
      - results/index.md
      - results/potentials.md
      - results/field.md
      - results/bonuses.md
      - results/nethack.md
      - results/language-models.md
      - results/judge.md
      - results/instructions.md
      - results/learned-rewards.md
      - results/imitation.md
      - results/reward-free.md
      - results/search.md
      - results/audit.md
      - results/benchmark.md
      - results/speed.md
