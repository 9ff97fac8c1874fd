# Zensical's settings. site_builder.py adds the navigation, and runs Zensical in build/.
site_name: callwarden
docs_dir: pages
site_dir: site
use_directory_urls: false
theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.top, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
# Only what git hosts also render, so that a page reads the same in both places.
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences: [{ name: mermaid, class: mermaid }]
  - toc:
      permalink: true
      slugify: { object: pymdownx.slugs.slugify, kwds: { case: lower } }
