# Add to .gitlab-ci.yml. Set the CI variable RECSTRESS_SOURCE to git+URL, the URL of a recstress clone.
recstress:
  image: python:3.11
  script:
    - pip install "$RECSTRESS_SOURCE"
    - recstress run scenario.toml --out run
  artifacts:
    when: always
    paths: [run]
    reports:
      junit: run/junit.xml
