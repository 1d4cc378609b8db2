//! The commands that work on teams, with or without the prefix `team`.

use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};

use super::{Json, LaunchArgs, Timeout, ValidateArgs, completions, values};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TeamCommand {
    /// Run a team to its end, and print its result
    Run(RunArgs),
    /// Start a team, and print its id
    Create(CreateArgs),
    /// Show a team and its members
    Status(StatusArgs),
    /// List teams
    List(ListArgs),
    /// Watch a team live, and talk to its members
    Watch(WatchArgs),
    /// Show what a team has said and done
    Logs(LogsArgs),
    /// Send a message to the lead or another member
    Message(MessageArgs),
    /// Wait until teams have ended or paused, and print their results
    Wait(WaitArgs),
    /// Pause a team; calls in flight finish and are stored
    Pause(PauseArgs),
    /// Let a paused team go on, and revive failed and retired members
    Resume(ResumeArgs),
    /// Reopen an ended team with a new request, and print its result
    Continue(ContinueArgs),
    /// End a team now
    Disband(DisbandArgs),
    /// Print what a team has changed, as a patch
    Diff(DiffArgs),
    /// Put your files back as they were before a team
    Undo(UndoArgs),
    /// Remove ended teams, with their logs and checkpoints
    Prune(PruneArgs),
    /// Check a spec, without a daemon or a model
    Validate(ValidateArgs),
}

#[derive(Args)]
pub struct Team {
    /// An id, the start of one, or a name
    #[arg(value_name = "TEAM", add = completions::live_teams(), value_parser = values::name)]
    pub name: String,
}

#[derive(Args, Clone, Copy)]
pub struct OutcomeArgs {
    /// Exit with 0, not 6, if the team completed with a member failed or work abandoned
    #[arg(long)]
    pub allow_partial: bool,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Examples:
  triggerfish-team run team.toml > result.md
  git diff main | triggerfish-team run review.toml --input diff=-")]
pub struct RunArgs {
    #[command(flatten)]
    pub launch: LaunchArgs,
    #[command(flatten)]
    pub outcome: OutcomeArgs,
    #[command(flatten)]
    pub limit: Timeout,
    /// Show only notices, retries, failures and the last lines
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team create team.toml --task 'Summarise the Q3 reports.'")]
pub struct CreateArgs {
    #[command(flatten)]
    pub launch: LaunchArgs,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team status quarterly-review")]
pub struct StatusArgs {
    /// An id, the start of one, or a name; without it, list the teams
    #[arg(value_name = "TEAM", add = completions::live_teams(), value_parser = values::name)]
    pub team: Option<String>,
    /// Print the status word alone
    #[arg(short, long, requires = "team", conflicts_with = "json")]
    pub quiet: bool,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team list --all --json")]
pub struct ListArgs {
    /// Show every ended team, not only the 20 newest
    #[arg(short, long)]
    pub all: bool,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team watch quarterly-review")]
pub struct WatchArgs {
    /// An id, the start of one, or a name [default: the newest live team]
    #[arg(value_name = "TEAM", add = completions::live_teams(), value_parser = values::name)]
    pub team: Option<String>,
}

#[derive(Args)]
#[command(after_help = "Examples:
  triggerfish-team logs quarterly-review --follow
  triggerfish-team logs quarterly-review --format markdown > report.md")]
pub struct LogsArgs {
    #[command(flatten)]
    pub team: Team,
    /// Show only what is from or to this member
    #[arg(long, value_parser = values::name)]
    pub role: Option<String>,
    /// Show everything, uncut: prompts, whole results, and each model call
    #[arg(long)]
    pub full: bool,
    /// Go on until the team ends
    #[arg(short, long)]
    pub follow: bool,
    /// A conversation, a report for a pull request or a job summary, or one event a line
    #[arg(long, value_enum, ignore_case = true, default_value_t = LogFormat::Text)]
    pub format: LogFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Markdown,
    Json,
}

#[derive(Args)]
#[command(
    after_help = "Example:\n  triggerfish-team message quarterly-review --role analyst --wait 'What have you found?'"
)]
pub struct MessageArgs {
    #[command(flatten)]
    pub team: Team,
    /// The message, or - to read it from stdin
    pub text: String,
    /// Send it to this member, not the lead
    #[arg(long, value_parser = values::name)]
    pub role: Option<String>,
    /// Wait for the answer, and print it
    #[arg(long)]
    pub wait: bool,
    /// Stop waiting after this long, with exit code 124: seconds, or as in 5m or 2h
    #[arg(long, value_name = "TIME", value_parser = values::duration, requires = "wait")]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team wait review-api review-web --timeout 10m --json")]
pub struct WaitArgs {
    /// Ids, their starts, or names
    #[arg(value_name = "TEAM", add = completions::live_teams(), required = true, value_parser = values::name)]
    pub teams: Vec<String>,
    /// With idle, also return when nobody is working
    #[arg(long, value_enum, ignore_case = true, value_name = "STATE", default_value_t = WaitUntil::Settled)]
    pub until: WaitUntil,
    #[command(flatten)]
    pub limit: Timeout,
    #[command(flatten)]
    pub outcome: OutcomeArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum WaitUntil {
    Settled,
    Idle,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team pause quarterly-review")]
pub struct PauseArgs {
    #[command(flatten)]
    pub team: Team,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team resume quarterly-review --max-cost-usd 20 --message 'Finish up.'")]
pub struct ResumeArgs {
    #[command(flatten)]
    pub team: Team,
    /// New instructions for the lead, or - to read them from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    #[command(flatten)]
    pub switch: SwitchArgs,
    /// Raise the budget of model calls to this total
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub max_model_calls: Option<u64>,
    /// Raise the budget of tokens to this total
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub max_tokens: Option<u64>,
    /// Raise the budget of US dollars to this total
    #[arg(long, value_name = "USD", value_parser = values::dollars)]
    pub max_cost_usd: Option<f64>,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
pub struct SwitchArgs {
    /// Go on with this model, for one role or for the members that name none; may be repeated
    #[arg(long, value_name = "[ROLE=]PROVIDER/MODEL")]
    pub model: Vec<String>,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team continue code 'Now accept days too.'")]
pub struct ContinueArgs {
    #[command(flatten)]
    pub team: Team,
    /// The new request, or - to read it from stdin
    pub text: String,
    #[command(flatten)]
    pub switch: SwitchArgs,
    #[command(flatten)]
    pub outcome: OutcomeArgs,
    #[command(flatten)]
    pub limit: Timeout,
    /// Show only notices, retries, failures and the last lines
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team disband quarterly-review --reason 'Plans changed.'")]
pub struct DisbandArgs {
    #[command(flatten)]
    pub team: Team,
    /// Why, for the team's record
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team diff code --stat")]
pub struct DiffArgs {
    #[command(flatten)]
    pub team: Team,
    /// Print a line for each file, not the patch
    #[arg(long)]
    pub stat: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team undo code")]
pub struct UndoArgs {
    #[command(flatten)]
    pub team: Team,
    /// Also replace the files that have changed since the team ended
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team prune --older-than 30d")]
pub struct PruneArgs {
    /// Remove only those that ended at least this long ago, as in 12h or 30d
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub older_than: Option<Duration>,
    #[command(flatten)]
    pub format: Json,
}
