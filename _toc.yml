format: jb-book
root: notebooks/overview
parts:
  - caption: "Part I: Answering"
    chapters:
      - file: notebooks/walkthrough
      - file: notebooks/benchmarks
      - file: notebooks/main_table
      - file: notebooks/duma
      - file: notebooks/correlation
      - file: notebooks/retraining
      - file: notebooks/study
      - file: notebooks/case_studies
      - file: notebooks/evidence
      - file: notebooks/strong_readers
      - file: notebooks/own_idea
  - caption: "Part II: Distracting"
    chapters:
      - file: notebooks/distractor_walkthrough
      - file: notebooks/distractor_data
      - file: notebooks/distractor_results
      - file: notebooks/ablations
      - file: notebooks/validity
      - file: notebooks/human_evaluation
  - caption: Both together
    chapters:
      - file: notebooks/exam
      - file: notebooks/playground
      - file: notebooks/speed
      - file: book/deviations
  - caption: Manual
    chapters:
      - file: book/manual/install
      - file: book/manual/profiles
      - file: book/manual/your-files
      - file: book/manual/tools
      - file: book/manual/records
      - file: book/manual/gpu
      - file: book/manual/scaling
      - file: book/manual/extending
      - file: book/manual/api
      - file: book/manual/data
      - file: book/glossary
      - file: book/bibliography
