format: jb-book
root: book/index
parts:
  - caption: I. CAVs as random vectors
    numbered: 2
    chapters:
      - file: chapters/01-setup
      - file: chapters/02-accuracy
      - file: chapters/03-wobble
      - file: chapters/04-ridge
      - file: chapters/05-network
      - file: chapters/06-few-examples
  - caption: II. TCAV and its limits
    numbered: 2
    chapters:
      - file: chapters/07-tcav
      - file: chapters/08-significance
      - file: chapters/09-attack
      - file: chapters/10-audit
      - file: chapters/11-resnet
  - caption: III. In practice
    numbered: 2
    chapters:
      - file: chapters/12-sparsity
      - file: chapters/13-your-model
  - caption: IV. Using a CAV
    numbered: 2
    chapters:
      - file: chapters/14-shortcut
      - file: chapters/15-steering
  - caption: Reference
    chapters:
      - file: book/notation
      - file: book/glossary
      - file: book/paper-map
      - file: book/departures
      - file: book/calibration
      - file: book/explain
      - file: book/api
      - file: book/instructors
      - file: book/contributing
      - file: book/references
