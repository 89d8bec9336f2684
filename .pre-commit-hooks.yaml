- id: skillpack-lint
  name: skillpack lint
  description: Check agent skills for mistakes
  entry: packaging/prebuilt lint
  language: script
  # Deleting or renaming one file can break a link in another, so the whole repository is checked.
  pass_filenames: false
  always_run: true

- id: skillpack-check
  name: skillpack check
  description: Check that the installed skills match skillpack.lock
  entry: packaging/prebuilt check
  language: script
  pass_filenames: false
  always_run: true
