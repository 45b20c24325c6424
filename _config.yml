title: mcqbook
author: the mcqbook developers
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [.venv, _build, runs, build, dist, "**.ipynb_checkpoints"]
bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: force
  timeout: 900

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

html:
  home_page_in_navbar: true

sphinx:
  extra_extensions: [lib.report.site, sphinx.ext.autodoc]
  config:
    nb_render_markdown_format: myst
    nb_execution_raise_on_error: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    myst_heading_anchors: 3
    bibtex_reference_style: author_year
    autodoc_member_order: bysource
    autodoc_typehints: none
    default_role: code
    html_math_renderer: mathml
    html_theme_options: {navbar_persistent: [], use_download_button: false, home_page_in_toc: true}
    html_static_path: [book/_static]
    html_css_files: [book.css]
