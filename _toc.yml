format: jb-book
root: notebooks/walkthrough
parts:
  - caption: "Part I: Illogical attributions"
    chapters:
      - file: notebooks/benchmarks
      - file: notebooks/main_table
      - file: notebooks/duma
      - file: notebooks/correlation
      - file: notebooks/retraining
      - file: notebooks/case_studies
  - caption: Manual
    chapters:
      - file: book/manual/your-files
      - file: book/manual/data
      - file: book/deviations
      - file: book/bibliography
