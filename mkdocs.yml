site_name: rest2task
site_description: Predict a participant's task-fMRI maps from their resting scan
use_directory_urls: false  # so that site/index.html opens from disk
exclude_docs: /tools/
hooks: [docs/tools/equations.py]

theme:
  name: material
  font: false  # no request leaves the site
  features: [navigation.sections, navigation.footer]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.superfences:
      custom_fences:
        - name: math
          class: arithmatex
          format: !!python/object/apply:pymdownx.arithmatex.arithmatex_fenced_format
            kwds: { mode: generic }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            members_order: source
            separate_signature: true
            merge_init_into_class: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Contents: index.md
  - Guide:
      - guide/install.md
      - guide/tutorial-patient.md
      - guide/tutorial-study.md
      - guide/patient.md
      - guide/functions.md
      - guide/laterality.md
      - guide/planning.md
      - guide/dicom.md
      - guide/study.md
      - guide/task-maps.md
      - guide/analyses.md
      - guide/cohorts.md
      - guide/adaptive.md
      - guide/papers.md
      - guide/cluster.md
      - guide/python.md
  - Reference:
      - reference/options.md
      - reference/inputs.md
      - reference/manifest.md
      - reference/first-level.md
      - reference/outputs.md
      - reference/api.md
      - reference/adaptive-experiment.md
      - reference/adaptive-client.md
      - reference/glossary.md
      - reference/references.md
  - Methods:
      - methods/ensemble.md
      - methods/untrained.md
      - methods/conntask.md
      - methods/networks.md
      - methods/tadm.md
      - methods/denoising.md
      - methods/evaluation.md
      - methods/checks.md
      - methods/analyses.md
      - methods/adaptive.md
  - Validation:
      - validation/data.md
      - validation/results.md
      - validation/patient.md
      - validation/checks.md
      - validation/neural.md
      - validation/analyses.md
      - validation/adaptive.md
      - validation/performance.md
      - validation/limits.md
  - development.md
