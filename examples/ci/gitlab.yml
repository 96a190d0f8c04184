# Add to .gitlab-ci.yml, and copy release.toml to the root.
# Set the CI variable RECSTRESS_SOURCE to git+URL, the URL of a recstress clone.
# Add a masked CI variable for each secret that release.toml names as ${NAME}.
recstress:
  image: python:3.11
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  before_script:
    - git fetch origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - mkdir main && git archive FETCH_HEAD | tar -x -C main
  script:
    - pip install "$RECSTRESS_SOURCE"
    - recstress run release.toml --out run
  artifacts:
    when: always
    expose_as: comparison with main
    paths: [run/report.html, run/report.md]
    reports:
      junit: run/junit.xml
