site_name: mapmend
site_description: Turn aerial imagery and an imperfect map into a better map.
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.docs]
          options: {show_root_heading: true, show_root_full_path: false, show_source: false}
nav:
  - index.md
  - Tutorials:
      - tutorials/town.md
      - tutorials/two-photos.md
      - tutorials/drone.md
  - How-to guides:
      - install.md
      - preview.md
      - exports.md
      - services.md
      - county.md
      - dates.md
      - drones.md
      - python.md
      - cluster.md
  - Reference:
      - commands.md
      - usage.md
      - inputs.md
      - labels.md
      - outputs.md
      - api.md
      - benchmarks.md
  - Explanation:
      - mending.md
      - models.md
      - vectors.md
      - architecture.md
