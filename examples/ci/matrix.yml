# One team for each part of a repository, spread over your runners. Re-running a job takes up its team where it stopped.
#
# 1. Copy this file to .github/workflows/, and fill in the image, the volume and the parts.
# 2. triggerfish-team init research --output .github/audit.toml
# 3. Add the secret ANTHROPIC_API_KEY.
name: audit

on: workflow_dispatch

permissions:
  contents: read

jobs:
  audit:
    strategy:
      fail-fast: false
      # Each job has a daemon of its own, so together they make this many times `max_concurrency` calls.
      max-parallel: 4
      matrix:
        part: [api, billing, web]
    runs-on: [self-hosted, linux]
    timeout-minutes: 75
    # In a container the workspace has the same path on every runner, as taking up a team needs.
    container:
      image: YOUR-REGISTRY/triggerfish-team:0.1.0
      options: --user 0 # the checkout needs it
      volumes:
        - /mnt/teams:/state
    env:
      PART: ${{ matrix.part }}
      TRIGGERFISH_TEAM_HOME: /state/${{ github.run_id }}-${{ matrix.part }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Audit
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        # The run's id stays the same when a job is re-run.
        run: |
          triggerfish-team run .github/audit.toml --key "$GITHUB_RUN_ID-$PART" --clearance PUBLIC \
            --task "Find the five riskiest places in $PART/, and say how to mend each." > "$RUNNER_TEMP/audit.md"

      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.part }}
          path: ${{ runner.temp }}/audit.md
