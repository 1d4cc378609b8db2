//! Does the work that a team's agents ask for, each piece in a task of its own.

use std::{future::ready, panic::AssertUnwindSafe, path::PathBuf, rc::Rc, sync::Arc};

use futures::FutureExt;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::handle::{Handle, QueuedRequest, TeamRequest};
use crate::{
    agent::{Finished, ModelRequest, Recall, Work},
    changes::{Changes, Worktree},
    classification::Subject,
    conversation::tool_names::RECALL,
    daemon::{
        activity::{Activities, Doing},
        plan::Plan,
        services::Services,
    },
    environment::Environment,
    provider::{Call, Completion, Model, Outcome, Progress, Tokens},
    spec::TeamSpec,
    store::Row,
    team::MemberId,
    tools::{self, Setup, Toolbox},
};

pub struct Executor {
    services: Rc<Services>,
    plan: Rc<Plan>,
    row: Row,
    team: Uuid,
    environment: Environment,
    /// Each member's, from its first call.
    models: Vec<Option<Model>>,
    pub changes: Arc<Changes>,
    toolbox: Option<Rc<Toolbox>>,
    /// Made with earlier variables, and perhaps still in use.
    old_toolboxes: Vec<Rc<Toolbox>>,
    tasks: JoinSet<(MemberId, Finished)>,
    withdraw: CancellationToken,
    pub activities: Activities,
    requests: mpsc::UnboundedSender<QueuedRequest>,
}

pub fn scratch_folder(services: &Services, team: Uuid) -> PathBuf {
    services.home.scratch().join(team.to_string())
}

pub fn changes(
    services: &Services,
    team: Uuid,
    spec: &Arc<TeamSpec>,
    worktree: Option<&Worktree>,
    environment: &Environment,
) -> Arc<Changes> {
    Arc::new(Changes::new(team, services.home.state(), &scratch_folder(services, team), spec, worktree, environment))
}

pub fn toolbox(
    services: &Services,
    team: Uuid,
    spec: &Arc<TeamSpec>,
    changes: &Arc<Changes>,
    environment: &Environment,
) -> Toolbox {
    let (state, scratch) = (services.home.state().into(), scratch_folder(services, team));
    Toolbox::new(Setup {
        spec: Arc::clone(spec),
        environment: environment.clone(),
        state,
        scratch,
        changes: Arc::clone(changes),
    })
}

impl Executor {
    pub fn new(services: &Rc<Services>, plan: &Rc<Plan>, environment: &Environment, handle: &Handle) -> Self {
        Self {
            services: Rc::clone(services),
            plan: Rc::clone(plan),
            row: handle.row,
            team: handle.snapshot.borrow().team.charter().id,
            environment: environment.clone(),
            models: vec![None; plan.briefing.spec.members.len()],
            changes: Arc::clone(&handle.changes),
            toolbox: None,
            old_toolboxes: Vec::new(),
            tasks: JoinSet::new(),
            withdraw: CancellationToken::new(),
            activities: handle.activities.clone(),
            requests: handle.requests.clone(),
        }
    }

    /// For the work that starts from now on.
    pub fn use_environment(&mut self, environment: &Environment) {
        self.environment = environment.clone();
        self.models.fill(None);
        self.old_toolboxes.extend(self.toolbox.take());
    }

    /// For the model calls that start from now on.
    pub fn use_plan(&mut self, plan: &Rc<Plan>) {
        self.plan = Rc::clone(plan);
        self.models.fill(None);
    }

    /// While calls are not allowed, one in flight may finish but is not tried again.
    pub fn allow_calls(&mut self, allowed: bool) {
        if !allowed {
            self.withdraw.cancel();
        } else if self.withdraw.is_cancelled() {
            self.withdraw = CancellationToken::new();
        }
    }

    pub fn start(&mut self, id: MemberId, work: Work, subject: Subject) {
        let (doing, task) = match work {
            Work::Model(request) => (Doing::Calling, self.call(id, request).boxed_local()),
            Work::Reply(reply) => {
                let result = Ok(Completion { reply, prompt_tokens: None });
                (
                    Doing::Calling,
                    ready(Finished::Model(Outcome { tokens: Tokens::default(), attempts: 0, result })).boxed_local(),
                )
            }
            Work::Recall(recall) => (Doing::Running(RECALL.into()), self.recall(id, recall, subject).boxed_local()),
            Work::Tool { call, seen } => {
                let (toolbox, plan, doing) = (self.toolbox(), Rc::clone(&self.plan), Doing::Running(call.name.clone()));
                let caller = tools::Caller { member: id.index(), subject, seen };
                (
                    doing,
                    async move { Finished::Tool(toolbox.run(&call, caller, &plan.briefing.catalogue).await) }
                        .boxed_local(),
                )
            }
            Work::Verify => {
                let toolbox = self.toolbox();
                (Doing::Running("verify".into()), async move { Finished::Verify(toolbox.verify().await) }.boxed_local())
            }
        };
        self.activities.set(id, Some(doing));
        self.spawn(id, task);
    }

    /// A panic in the task fails its member, and nothing else.
    pub(super) fn spawn(&mut self, id: MemberId, task: impl Future<Output = Finished> + 'static) {
        let panicked =
            |_| Finished::Broken("a fault in triggerfish-team; please report it with the daemon's log".into());
        self.tasks
            .spawn_local(AssertUnwindSafe(task).catch_unwind().map(move |end| (id, end.unwrap_or_else(panicked))));
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Safe to cancel. Never returns while there is no work.
    pub async fn next_finished(&mut self) -> (MemberId, Finished) {
        match self.tasks.join_next().await {
            Some(Ok(finished)) => self.note_end(finished),
            _ => std::future::pending().await,
        }
    }

    pub fn already_finished(&mut self) -> Option<(MemberId, Finished)> {
        self.tasks.try_join_next()?.ok().map(|finished| self.note_end(finished))
    }

    pub async fn abandon_work(&mut self) {
        self.tasks.shutdown().await;
    }

    /// Returns once nothing that the team started still runs.
    pub async fn shut_down(&mut self) {
        self.abandon_work().await;
        for toolbox in self.old_toolboxes.drain(..).chain(self.toolbox.take()) {
            toolbox.shut_down().await;
        }
    }

    fn note_end(&self, (id, finished): (MemberId, Finished)) -> (MemberId, Finished) {
        self.activities.set(id, None);
        (id, finished)
    }

    fn toolbox(&mut self) -> Rc<Toolbox> {
        for unused in self.old_toolboxes.extract_if(.., |toolbox| Rc::strong_count(toolbox) == 1) {
            self.services.work.spawn_local(async move { unused.shut_down().await });
        }
        let new =
            || Rc::new(toolbox(&self.services, self.team, &self.plan.briefing.spec, &self.changes, &self.environment));
        Rc::clone(self.toolbox.get_or_insert_with(new))
    }

    fn model(&mut self, id: MemberId) -> Result<Model, String> {
        if let Some(model) = &self.models[id.index()] {
            return Ok(model.clone());
        }
        let briefing = &self.plan.briefing;
        let spec = briefing.spec.models.get(&briefing.member(id).model).ok_or("its model is not in the spec")?;
        let model = self.services.providers.model(spec, &briefing.model_info(id), &self.environment)?;
        Ok(self.models[id.index()].insert(model).clone())
    }

    /// Goes through the journal page by page, and lets the teams work in between.
    fn recall(&self, id: MemberId, mut recall: Recall, subject: Subject) -> impl Future<Output = Finished> + use<> {
        let (services, row) = (Rc::clone(&self.services), self.row);
        async move {
            let (lookup, mut after) = (|seq| services.read(|store| store.event(row, seq)).ok().flatten(), 0);
            let (verdict, text) = loop {
                match services.read(|store| store.conversation(row, id, recall.is_subagent, after)) {
                    Ok(page) if page.is_empty() => break (tools::Verdict::Done, recall.answer()),
                    Ok(page) => {
                        after = page.last().map_or(after, |event| event.seq);
                        page.into_iter().for_each(|event| recall.take(event, subject, &lookup));
                    }
                    Err(error) => break (tools::Verdict::Failed, error.message),
                }
                tokio::task::yield_now().await;
            };
            Finished::Tool(tools::Outcome { output: subject.label(text), verdict, saw: None })
        }
    }

    fn call(&mut self, id: MemberId, request: ModelRequest) -> impl Future<Output = Finished> + use<> {
        let ModelRequest { prompt, format, max_output_tokens } = request;
        let (activities, requests) = (self.activities.clone(), self.requests.clone());
        let observe = Box::new(move |progress: Progress| {
            activities.observe(id, &progress);
            if let Some(why) = delay(&progress) {
                requests.send(QueuedRequest { request: TeamRequest::Delayed(id, why), reply: None }).ok();
            }
        });
        let call = Call { prompt, format, max_output_tokens, withdraw: self.withdraw.clone(), observe };
        let model = self.model(id);
        async move {
            match model {
                Ok(model) => Finished::Model(model.complete(call).await),
                Err(cause) => Finished::Broken(cause),
            }
        }
    }
}

fn delay(progress: &Progress) -> Option<String> {
    match progress {
        Progress::RateLimited { wait } => Some(format!("rate limited; waiting {:.1} s", wait.as_secs_f64())),
        Progress::Retrying { attempt, of, wait, cause } => {
            Some(format!("retry {attempt} of {of} in {:.1} s: {cause}", wait.as_secs_f64()))
        }
        Progress::Attempt | Progress::Text(_) | Progress::Queued => None,
    }
}
