title: Concept Activation Vectors
author: The cavlab contributors
copyright: ""
only_build_toc_files: true
exclude_patterns: [".*", build, dist]

# The one setting for the repository's address, as https://github.com/OWNER/NAME.
# While it is empty, the site has no repository, Binder or Colab links.
repository:
  url: ""
  branch: main

execute:
  execute_notebooks: cache # filled by book/_ext/bookglue/execution.py
  timeout: 1800 # seconds a cell: chapter 11 may have to train its network

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

latex:
  latex_engine: xelatex
  use_jupyterbook_latex: false
  latex_documents:
    targetname: book.tex

sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx_exercise, sphinx-mathjax-offline]
  local_extensions:
    bookglue: book/_ext
  recursive_update: true
  config:
    language: en
    pyodide_url: https://cdn.jsdelivr.net/pyodide/v314.0.3/full/pyodide.mjs # empty: no JupyterLite
    myst_heading_anchors: 3
    myst_heading_slug_func: bookglue.pages.lab_anchor
    nb_render_markdown_format: myst
    nb_merge_streams: true
    nb_ipywidgets_js: {}
    exercise_style: solution_follow_exercise
    toc_object_entries_show_parents: hide
    add_module_names: false
    default_role: literal # `code` in a docstring
    autodoc_default_options:
      members: true
      member-order: bysource
      inherited-members: ValueError, Mapping, Module # but none from these classes or above them
    autodoc_typehints: none # the docstrings give shapes, which say more
    autodoc_preserve_defaults: true
    autodoc_inherit_docstrings: false
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_favicon: book/_static/favicon.svg
    html_show_copyright: false
    html_context:
      default_mode: auto
    html_theme_options:
      navbar_persistent: [] # a second search bar, whose hidden buttons disable the phone's menu
      navigation_with_keys: false # arrow keys belong to the sliders
      use_fullscreen_button: false
    latex_use_xindy: false
    latex_domain_indices: false
    latex_elements:
      papersize: a4paper
      extraclassoptions: oneside
      fncychap: ""
      fvset: \fvset{fontsize=\footnotesize}
      printindex: ""
      tableofcontents: \renewcommand{\contentsname}{Contents}\sphinxtableofcontents
      preamble: \input{book.preamble}
    latex_additional_files: [book/_ext/book.preamble]
