name: skillpack
description: Lint agent skills, or check that the installed ones match skillpack.lock, with a prebuilt binary
branding: { icon: package, color: blue }

inputs:
  command:
    description: The skillpack command to run, such as lint, check or audit
    default: lint
  args:
    description: More arguments, separated by spaces
    default: ""
  working-directory:
    description: The folder to run it in
    default: .

runs:
  using: composite
  steps:
    - run: '"$GITHUB_ACTION_PATH/packaging/action"'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        COMMAND: ${{ inputs.command }}
        ARGS: ${{ inputs.args }}
        SKILLPACK_REPOSITORY: ${{ env.SKILLPACK_REPOSITORY || format('{0}/{1}', github.server_url, github.action_repository) }}
