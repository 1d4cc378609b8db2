# Reviews each pull request, and posts the report as a comment.
#
# 1. Copy this file to .github/workflows/, and fill in RELEASES.
# 2. triggerfish-team init review --output .github/review.toml
# 3. Add the secret ANTHROPIC_API_KEY.
#
# With pull_request_target, this file, the spec, its instructions and the workspace all come from your own branch. The
# pull request arrives only as a diff for members to read. Never check it out here: a spec can run commands, and this job
# has your key.
name: review

on:
  pull_request_target:
    types: [opened, reopened, synchronize, ready_for_review, labeled]

permissions:
  contents: read
  pull-requests: write

env:
  RELEASES: OWNER/REPOSITORY # where triggerfish-team's releases are
  VERSION: v0.1.0

jobs:
  review:
    # So that strangers can't spend your money, a fork gets one review each time a maintainer adds the label.
    if: >-
      (github.event.action == 'labeled' && github.event.label.name == 'team-review') ||
      (github.event.action != 'labeled' && !github.event.pull_request.draft &&
      github.event.pull_request.head.repo.full_name == github.repository)
    concurrency:
      group: review-${{ github.event.number }}
      cancel-in-progress: true
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      NUMBER: ${{ github.event.number }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Fetch the program and the diff
        working-directory: ${{ runner.temp }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download "$VERSION" --repo "$RELEASES" --pattern '*-x86_64-unknown-linux-gnu.tar.gz'
          mkdir program
          tar -xzf ./*-x86_64-unknown-linux-gnu.tar.gz -C program
          echo "$PWD/program" >> "$GITHUB_PATH"
          gh pr diff "$NUMBER" --repo "$GITHUB_REPOSITORY" > change.diff

      - name: Review
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          status=0
          triggerfish-team run .github/review.toml --input "diff=$RUNNER_TEMP/change.diff" --clearance PUBLIC --json \
            > "$RUNNER_TEMP/team.json" || status=$?
          # A team that failed has a report too.
          if team=$(jq -er .team_id "$RUNNER_TEMP/team.json"); then
            triggerfish-team logs "$team" --format markdown --clearance PUBLIC | tee "$RUNNER_TEMP/report.md" \
              >> "$GITHUB_STEP_SUMMARY"
          fi
          exit "$status"

      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
        # A comment holds 65,536 characters. The job's summary has the whole report.
        run: head -c 60000 "$RUNNER_TEMP/report.md" | gh pr comment "$NUMBER" --body-file -
