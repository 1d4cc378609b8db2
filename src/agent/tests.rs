//! Agents against random models, with a restart from what is stored after any step.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::{
    classification::Labelled,
    conversation::{MailKind, Message},
    provider::{Completion, ModelInfo},
    spec::TeamSpec,
    team::{Event, tests::team},
};

fn briefing(spec: TeamSpec, context_window: Option<u64>) -> Briefing {
    let model_info =
        spec.models.keys().map(|name| (name.clone(), ModelInfo { context_window, ..ModelInfo::default() })).collect();
    Briefing { spec: Arc::new(spec), model_info, catalogue: Default::default(), files: Vec::new() }
}

fn first_prompt(spec: TeamSpec, role: &str) -> String {
    let id = team(&spec, false).charter().find(role).unwrap();
    let start = briefing(spec, None).start(id);
    let tools = start.tools.iter().map(|tool| format!("{}: {}\n  {}\n", tool.name, tool.description, tool.parameters));
    format!("{}\n\n{}", start.system, tools.collect::<String>())
}

#[test]
fn the_prompts_of_a_plain_team() {
    let spec = TeamSpec::for_test("", &[("lead", "tools = []"), ("counter", "tools = []")]);
    insta::assert_snapshot!("plain_lead", first_prompt(spec.clone(), "lead"));
    insta::assert_snapshot!("plain_member", first_prompt(spec, "counter"));
}

#[test]
fn the_prompt_of_a_lead_with_labels_and_checks() {
    let keys = "verify = 'make test'\nclassification.CONFIDENTIAL = ['finance/']";
    let members = [("lead", "tools = ['subagent']"), ("analyst", "initial_task = 'Add it up.'")];
    insta::assert_snapshot!("classified_lead", first_prompt(TeamSpec::for_test(keys, &members), "lead"));
}

#[test]
fn every_request_is_one_that_providers_take_and_no_side_effect_is_repeated() {
    let members = [("lead", "tools = ['read', 'subagent']"), ("a", "tools = ['read', 'write', 'subagent']"), ("b", "")];
    let spec = TeamSpec::for_test("budget.max_model_calls = 60", &members);
    let mut happened = HashSet::new();
    for seed in 0..300 {
        let mut world = World::new(seed, &spec);
        world.run();
        happened.extend(world.happened);
    }
    assert_eq!(happened, HashSet::from(["compacted", "interrupted", "sub-agent"]));
}

struct World {
    random: Rng,
    briefing: Briefing,
    team: Team,
    agents: Vec<Agent>,
    due: Vec<(MemberId, Work)>,
    disk: Vec<String>,
    calls_made: usize,
    writes: HashSet<String>,
    /// The last request of each conversation, by its member and its system prompt.
    last_requests: BTreeMap<(MemberId, Arc<str>), Vec<String>>,
    happened: HashSet<&'static str>,
}

impl World {
    fn new(seed: u64, spec: &TeamSpec) -> Self {
        let (mut random, team) = (Rng::with_seed(seed), team(spec, true));
        let briefing = briefing(spec.clone(), random.bool().then_some(3000));
        let agents = team.charter().ids().map(Agent::new).collect();
        let (due, disk, calls_made, writes, last_requests, happened) = Default::default();
        Self { random, briefing, team, agents, due, disk, calls_made, writes, last_requests, happened }
    }

    fn run(&mut self) {
        loop {
            let mut step = Step { team: &mut self.team, briefing: &self.briefing };
            advance_all(&mut self.agents, &mut step, &mut self.due);
            self.commit();
            if self.team.status() != Status::Running {
                return;
            }
            assert!(!self.due.is_empty(), "a running team does nothing");
            let (id, work) = self.due.swap_remove(self.random.usize(..self.due.len()));
            let finished = self.work(id, work);
            if self.random.u8(..12) == 0 {
                self.restart();
            } else {
                let mut step = Step { team: &mut self.team, briefing: &self.briefing };
                self.agents[id.index()].finish(finished, &mut step);
            }
        }
    }

    fn commit(&mut self) {
        for event in self.team.take_events() {
            if let (Some(Entry::Start { .. } | Entry::Restart { .. }), Some(detail)) = (event.entry(), &event.detail) {
                let is_same = |system: &str| system.contains("You are a sub-agent") == detail.is_subagent;
                self.last_requests.retain(|(id, system), _| Some(*id) != event.member || !is_same(system));
            }
            self.happened.extend((event.kind == EventKind::Compacted).then_some("compacted"));
            self.disk.push(crate::store::json(&event));
        }
    }

    fn restart(&mut self) {
        self.due.clear();
        self.team.charge_lost_calls();
        self.agents = self.team.charter().ids().map(Agent::new).collect();
        let lookup = |seq: Seq| serde_json::from_str::<Event>(&self.disk[seq as usize - 1]).ok();
        for event in (1..=self.disk.len() as Seq).filter_map(lookup) {
            let Some(id) = event.member else { continue };
            self.agents[id.index()].restore(event, self.team.subject(id), &lookup).unwrap();
        }
    }

    fn work(&mut self, id: MemberId, work: Work) -> Finished {
        match work {
            Work::Model(ModelRequest { prompt, .. }) => {
                self.check(id, &prompt);
                let result = match self.random.u8(..30) {
                    0 => Err(Failure::ContextFull("too long".into())),
                    1 => Err(Failure::Withdrawn),
                    2 if id != self.team.lead() => Err(Failure::Final("no".into())),
                    _ => Ok(Completion { reply: self.reply(), prompt_tokens: None }),
                };
                Finished::Model(provider::Outcome { tokens: Tokens::default(), attempts: 1, result })
            }
            Work::Tool { call, .. } => {
                assert!(call.name != "write_file" || self.writes.insert(call.id), "a write was made twice");
                let output = Labelled::public("line\n".repeat(self.random.usize(1..600)));
                Finished::Tool(tools::Outcome { output, verdict: tools::Verdict::Done, saw: None })
            }
            Work::Verify | Work::Reply(_) | Work::Recall(_) => unreachable!(),
        }
    }

    fn reply(&mut self) -> Reply {
        let calls = (0..self.random.usize(..4)).map(|_| {
            self.calls_made += 1;
            let role = ["lead", "a", "b", "nobody"][self.random.usize(..4)];
            let (name, arguments) = match self.random.u8(..12) {
                0 => ("teleport", json!({})),
                1 => ("subagent", json!({"task": "Look."})),
                2 | 3 => ("write_file", json!({"path": "x", "content": "y"})),
                4 | 5 => ("read_file", json!({"path": "x"})),
                6 | 7 => ("wait", json!({"for": "all"})),
                _ => ("sessions_send", json!({"to": role, "content": "Hello."})),
            };
            let fault = (self.random.u8(..20) == 0).then(|| "Cut off.".into());
            ToolCall { id: self.calls_made.to_string(), name: name.into(), arguments: arguments.to_string(), fault }
        });
        let calls = calls.collect();
        Reply { text: ["", " ", "Words.", "More."][self.random.usize(..4)].into(), calls, ..Reply::default() }
    }

    fn check(&mut self, id: MemberId, prompt: &Prompt) {
        let mut unanswered = std::collections::VecDeque::new();
        for message in &prompt.messages {
            match &**message {
                Message::Tool(result) => {
                    assert_eq!(unanswered.pop_front(), Some(&result.call_id), "a result has no call");
                    self.happened.extend(result.content.render().contains("interrupted").then_some("interrupted"));
                }
                _ if !unanswered.is_empty() => panic!("a call has no result"),
                Message::User(text) => assert!(!text.render().trim().is_empty()),
                Message::Assistant(reply) => {
                    assert!(!reply.text.trim().is_empty() || !reply.calls.is_empty());
                    unanswered.extend(reply.calls.iter().map(|call| &call.id));
                }
            }
        }
        assert!(unanswered.is_empty() && !matches!(**prompt.messages.last().unwrap(), Message::Assistant(_)));
        if prompt.tools.is_empty() {
            return;
        }
        let messages: Vec<_> = prompt.messages.iter().map(crate::store::json).collect();
        let is_subagent = prompt.system.contains("You are a sub-agent");
        self.happened.extend(is_subagent.then_some("sub-agent"));
        if is_subagent || id == self.team.lead() {
            let Message::User(first) = &*prompt.messages[0] else { panic!("no mail comes first") };
            let tasks = prompt
                .messages
                .iter()
                .take(2)
                .flat_map(|it| if let Message::User(mail) = &**it { mail } else { first }.parcels());
            let task = tasks.into_iter().find(|parcel| parcel.kind == MailKind::Task).expect("the task is lost");
            assert_eq!(
                (task.kind, task.text()),
                (MailKind::Task, if is_subagent { "Look." } else { "Count the otters." })
            );
        }
        let before = self.last_requests.insert((id, Arc::clone(&prompt.system)), messages.clone());
        assert!(messages.starts_with(&before.unwrap_or_default()), "a request does not extend the one before");
    }
}
