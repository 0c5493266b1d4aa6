//! The requests that wait for the operator.

use std::{collections::BTreeMap, mem::take, sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    error::{Refusal, ToolError, ToolResult},
    names::{AgentName, ConversationId, ProjectName, UserName},
    network::site::Site,
    policy::flow::Explanation,
    spec::{Arguments, Asks, ToolSpec},
    tool::{
        call::{ApprovalPreview, Picture, Subject},
        invoker::FileDigests,
    },
};
use guichet_store::random;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, timeout},
};

use crate::approval::{allowance::Allowance, requirement::Screening, sharing::Foreign, waiting::PostedRequest};

/// How long an answer that came too late is kept for the identical retry.
const LATE_ANSWER_TTL: Duration = Duration::from_secs(5 * 60);
/// How long a request stays listed after its last caller has gone.
const UNANSWERED_REQUEST_TTL: Duration = Duration::from_secs(15 * 60);
/// This limit and the next are for each agent.
const MAX_OPEN_REQUESTS: usize = 100;
const MAX_LATE_ANSWERS: usize = 100;

#[derive(Default)]
pub struct Approvals {
    state: Mutex<State>,
    foreign: Mutex<Vec<Foreign>>,
    changed: watch::Sender<()>,
}

/// A request, as the operator sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub time: jiff::Timestamp,
    pub project: ProjectName,
    pub agent: AgentName,
    pub user: Option<UserName>,
    pub conversation: ConversationId,
    pub tool: String,
    pub arguments: Arguments,
    pub site: Option<Site>,
    /// For a held send, what an answer for the session would cover.
    pub operation: Option<String>,
    /// The address of the page that the call would act on.
    pub page: Option<String>,
    /// What the arguments pointed at when the request was made, in the words of the page.
    pub target: Option<String>,
    pub warning: Option<String>,
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The widest answer that can be given.
    pub widest: Scope,
    /// False once the caller has given up. An answer is then kept for its retry.
    pub waiting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Once,
    /// That tool with any arguments, until the session ends. For a page action, on that site only.
    Session,
    /// Every ordinary page action on that site, until the session ends. What its pages send is held for the operator.
    ConfirmSends,
    /// The same for good. A rule carries it, so the session keeps nothing.
    Always,
    /// Every ordinary page action on that site, and whatever it sends, until the session ends.
    Site,
}

impl Scope {
    pub fn is_for_a_site(self) -> bool {
        matches!(self, Self::ConfirmSends | Self::Always | Self::Site)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Allow(Scope),
    Deny { reason: Option<String> },
}

impl Approval {
    /// `answer`, no wider than this request can be given.
    pub fn fit(&self, answer: Answer) -> Result<Answer, AnswerError> {
        match answer {
            Answer::Allow(scope) if scope.is_for_a_site() && self.widest != Scope::Site => {
                Err(AnswerError::NotForASite(self.tool.clone()))
            }
            Answer::Allow(scope) => Ok(Answer::Allow(scope.min(self.widest))),
            denial @ Answer::Deny { .. } => Ok(denial),
        }
    }

    /// What came of `answer`, for the operator who gave it.
    pub fn confirmation(&self, answer: &Answer) -> String {
        let tool = &self.tool;
        let site = self.site.as_ref().map(|site| format!(" on {site}")).unwrap_or_default();
        let tool = self.operation.as_deref().map_or(tool.into(), guichet_core::text::visible);
        let done = match answer {
            Answer::Deny { .. } => format!("Denied {tool}."),
            Answer::Allow(scope) => match (*scope).min(self.widest) {
                Scope::Once if self.widest == Scope::Once => format!("Allowed {tool}."),
                Scope::Once => format!("Allowed {tool} once."),
                Scope::Session => format!("Allowed {tool}{site} for this session."),
                Scope::ConfirmSends => {
                    format!("Allowed ordinary actions{site} for this session. You confirm what is sent.")
                }
                Scope::Always => format!("Allowed ordinary actions{site} by a rule. You confirm what is sent."),
                Scope::Site => format!("Allowed all ordinary actions{site} for this session."),
            },
        };
        let is_for_the_session = matches!(answer, Answer::Allow(scope) if (*scope).min(self.widest) > Scope::Once);
        let flow = self.explanation.session_flow.iter().filter(|_| is_for_the_session);
        let done = flow.fold(done, |done, flow| format!("{done} That allows {flow}."));
        done + if self.waiting { "" } else { " The agent had stopped waiting: this holds when it tries again." }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AnswerError {
    #[error("No request has that id. It may have been answered already, or its session may have ended.")]
    NoSuchRequest,
    #[error("{0} is not an ordinary page action, so it cannot be allowed for a whole site.")]
    NotForASite(String),
    #[error("The answer was not taken, because {0}.")]
    Unsent(String),
}

pub(crate) struct Question<'a> {
    pub(crate) conversation: &'a Arc<Conversation>,
    pub(crate) tool: &'a ToolSpec,
    pub(crate) arguments: &'a Arguments,
    pub(crate) subject: &'a Subject,
    pub(crate) screening: &'a Screening,
    pub(crate) explanation: &'a Explanation,
}

/// What a call pointed at when the operator was asked about it.
#[derive(Clone)]
pub(crate) struct Preview {
    pub(crate) target: ApprovalPreview,
    pub(crate) files: Option<FileDigests>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    allowances: Vec<Allowance>,
}

struct Request {
    shown: Approval,
    screening: Screening,
    mark: String,
    files: Option<FileDigests>,
    scripts: BTreeMap<String, String>,
    picture: Option<Arc<Picture>>,
    conversation: Arc<Conversation>,
    callers: Vec<oneshot::Sender<Answer>>,
    late_answer: Option<Answer>,
    /// Background work never repeats a call, so its request has no expiry and ends when its one caller leaves.
    expires: Option<Instant>,
}

impl State {
    fn allows(&self, request: &Request) -> bool {
        let Request { conversation, shown, screening, .. } = request;
        let covers = |allowance: &Allowance| shown.widest > Scope::Once && allowance.covers(conversation, shown);
        (!screening.tool_asks || self.allowances.iter().any(covers))
            && !conversation.flow().objects_to(&screening.review)
    }

    /// Only requests without an answer count against the limit. Of the answers kept for a retry, the oldest goes.
    fn make_room_for(&mut self, new: &Approval) -> ToolResult<()> {
        let is_sibling = |other: &Request| other.shown.agent == new.agent && other.shown.project == new.project;
        let (answered, open): (Vec<_>, Vec<_>) = (0..self.requests.len())
            .filter(|&index| is_sibling(&self.requests[index]))
            .partition(|&index| self.requests[index].late_answer.is_some());
        if open.len() >= MAX_OPEN_REQUESTS {
            let message = format!("{MAX_OPEN_REQUESTS} calls await the operator already. Wait for the answers.");
            return Err(ToolError::refused(Refusal::RateLimited, message));
        }
        if answered.len() > MAX_LATE_ANSWERS {
            self.requests.remove(answered[0]);
        }
        Ok(())
    }
}

impl Request {
    fn new(Question { conversation, tool, arguments, subject, screening, explanation }: Question<'_>) -> Self {
        let shown = Approval {
            id: random::name::<6>(),
            time: jiff::Timestamp::now(),
            project: conversation.key.project.clone(),
            agent: conversation.key.agent.clone(),
            user: conversation.key.user.clone(),
            conversation: conversation.key.id.clone(),
            tool: tool.name.clone(),
            arguments: arguments.clone(),
            site: subject.site.clone(),
            operation: subject.operation.clone(),
            page: None,
            target: None,
            warning: subject.warning.clone(),
            explanation: explanation.clone(),
            widest: match tool.policy {
                policy if policy.asks == Asks::EveryTime || tool.is_destructive() => Scope::Once,
                policy if policy.is_ordinary_page_action && subject.site.is_some() => Scope::Site,
                _ => Scope::Session,
            },
            waiting: true,
        };
        Self {
            shown,
            screening: screening.clone(),
            mark: String::new(),
            files: None,
            scripts: subject.scripts.clone(),
            picture: None,
            conversation: conversation.clone(),
            callers: Vec::new(),
            late_answer: None,
            expires: None,
        }
    }

    fn is_identical(&self, other: &Self) -> bool {
        let a = &self.shown;
        let b = &other.shown;
        Arc::ptr_eq(&self.conversation, &other.conversation)
            && self.expires.and(other.expires).is_some()
            && (&a.tool, &a.site, &a.arguments, &self.mark) == (&b.tool, &b.site, &b.arguments, &other.mark)
            && (&a.warning, &self.files, &self.scripts) == (&b.warning, &other.files, &other.scripts)
            && a.explanation.sites == b.explanation.sites
    }

    /// Any yes approves the recipients that the call names. Only one for the session lets private data follow it.
    fn approve_flow(&self, scope: Scope) {
        let mut flow = self.conversation.flow();
        flow.approve_recipients(&self.screening.review);
        if scope > Scope::Once {
            flow.approve_for_session(&self.screening.review);
        }
    }

    fn tell_everyone(self, answer: &Answer) {
        for caller in self.callers {
            let _ = caller.send(answer.clone());
        }
    }
}

/// One caller's place at a request.
pub(crate) struct Ticket<'a> {
    approvals: &'a Approvals,
    answer: oneshot::Receiver<Answer>,
    /// There is none if an answer for the session stood, so that nobody was asked.
    pub(crate) preview: Option<Preview>,
    /// There is none if an answer stood.
    pub(crate) request: Option<PostedRequest>,
}

impl Approvals {
    /// The requests that have no answer yet, on any node, oldest first.
    pub fn list(&self) -> Vec<Approval> {
        let mut all = self.own();
        all.extend(self.foreign.lock().iter().map(|(request, _)| request.clone()));
        all.sort_by_key(|request| request.time);
        all
    }

    pub(crate) fn foreign(&self, id: &str) -> Option<Foreign> {
        self.foreign.lock().iter().find(|(request, _)| request.id == id).cloned()
    }

    pub(crate) fn set_foreign(&self, all: Vec<Foreign>) {
        let mut foreign = self.foreign.lock();
        if !foreign.iter().map(|(request, _)| request).eq(all.iter().map(|(request, _)| request)) {
            *foreign = all;
            self.changed.send_replace(());
        }
    }

    pub(crate) fn forget_foreign(&self, id: &str) {
        self.foreign.lock().retain(|(request, _)| request.id != id);
        self.changed.send_replace(());
    }

    /// Those of them that wait on this node.
    pub fn own(&self) -> Vec<Approval> {
        let state = self.state();
        let open = state.requests.iter().filter(|request| request.late_answer.is_none());
        open.map(|request| Approval { waiting: !request.callers.is_empty(), ..request.shown.clone() }).collect()
    }

    /// Of the page as it was when the request was made.
    pub fn picture(&self, id: &str) -> Option<Arc<Picture>> {
        let own = self.state().requests.iter().find(|request| request.shown.id == id).map(|it| it.picture.clone());
        own.or_else(|| Some(self.foreign(id)?.1))?
    }

    /// What the operator has allowed for the sessions that are open, oldest first.
    pub fn allowances(&self) -> Vec<Allowance> {
        self.state().allowances.clone()
    }

    /// From now on, the calls that it covered ask again.
    pub fn withdraw(&self, id: &str) {
        self.state().allowances.retain(|allowance| allowance.id != id);
        self.changed.send_replace(());
    }

    /// Wakes whenever the list may have changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Returns the request as it stood.
    pub(crate) fn answer(&self, id: &str, answer: Answer) -> Result<Approval, AnswerError> {
        let mut state = self.state();
        let is_meant = |request: &Request| request.shown.id.eq_ignore_ascii_case(id) && request.late_answer.is_none();
        let place = state.requests.iter().position(is_meant).ok_or(AnswerError::NoSuchRequest)?;
        let request = &mut state.requests[place];
        let shown = Approval { waiting: !request.callers.is_empty(), ..request.shown.clone() };
        let answer = shown.fit(answer)?;
        // An answer that comes late must still be there for the retry.
        let _active = request.conversation.keep_active();
        if let Answer::Allow(scope) = answer {
            request.approve_flow(scope);
        }
        match answer {
            Answer::Allow(scope @ (Scope::Session | Scope::ConfirmSends | Scope::Always | Scope::Site)) => {
                let answered = state.requests.remove(place);
                let is_new = !state.allowances.iter().any(|it| it.covers(&answered.conversation, &shown));
                let confirms_sends = matches!(scope, Scope::ConfirmSends | Scope::Always);
                if confirms_sends || answered.screening.tool_asks && (is_new || scope == Scope::Site) {
                    state.allowances.push(Allowance::new(&answered.conversation, &shown, scope));
                }
                let (covered, open): (Vec<_>, _) =
                    take(&mut state.requests).into_iter().partition(|it| state.allows(it));
                state.requests = open;
                covered.into_iter().chain([answered]).for_each(|request| request.tell_everyone(&answer));
                state.allowances.retain(|allowance| allowance.scope != Scope::Always);
            }
            _ if !shown.waiting => {
                request.late_answer = Some(answer);
                let idle = request.conversation.project().settings.conversation_idle();
                request.expires = Some(Instant::now() + LATE_ANSWER_TTL.min(idle));
            }
            Answer::Allow(Scope::Once) => {
                // Of identical calls, the latest is the one that its client is most surely still waiting for.
                let latest = state.requests.remove(place).callers.pop();
                let _ = latest.map(|caller| caller.send(answer));
            }
            Answer::Deny { .. } => state.requests.remove(place).tell_everyone(&answer),
        }
        self.changed.send_replace(());
        Ok(shown)
    }

    /// Ends a request whose answer is kept for a retry, for a caller who does at once what was allowed.
    pub fn spend_late_answer(&self, id: &str) -> Option<Arc<Conversation>> {
        let is_meant = |request: &mut Request| request.shown.id == id && request.late_answer.is_some();
        self.state().requests.extract_if(.., is_meant).next().map(|request| request.conversation)
    }

    /// Puts the question, or joins the identical one. The ticket holds the answer already if one stands.
    /// `preview` is awaited only if the operator may have to see it.
    pub(crate) async fn ask(
        &self,
        question: Question<'_>,
        preview: impl Future<Output = ToolResult<Preview>>,
        time_limit: Duration,
    ) -> ToolResult<Ticket<'_>> {
        let mut new = Request::new(question);
        let (caller, answer) = oneshot::channel();
        if self.state().allows(&new) {
            let _ = caller.send(Answer::Allow(Scope::Session));
            return Ok(Ticket { approvals: self, answer, preview: None, request: None });
        }
        let preview = preview.await?;
        ApprovalPreview { page: new.shown.page, target: new.shown.target, mark: new.mark, picture: new.picture } =
            preview.target.clone();
        new.files.clone_from(&preview.files);
        new.expires = Instant::now().checked_add(time_limit.saturating_add(UNANSWERED_REQUEST_TTL));
        let preview = Some(preview);
        let mut state = self.state();
        let identical = state.requests.iter().position(|request| request.is_identical(&new));
        let standing = if state.allows(&new) {
            Some(Answer::Allow(Scope::Session))
        } else {
            identical
                .filter(|&place| state.requests[place].late_answer.is_some())
                .and_then(|place| state.requests.remove(place).late_answer)
        };
        if let Some(standing) = standing {
            let _ = caller.send(standing);
            return Ok(Ticket { approvals: self, answer, preview, request: None });
        }
        let is_awaited =
            |other: &Request| Arc::ptr_eq(&other.conversation, &new.conversation) && !other.callers.is_empty();
        let is_first = identical.is_none() && !state.requests.iter().any(is_awaited);
        let expires = new.expires;
        let place = match identical {
            Some(place) => place,
            None => {
                state.make_room_for(&new.shown)?;
                state.requests.push(new);
                state.requests.len() - 1
            }
        };
        state.requests[place].callers.push(caller);
        state.requests[place].expires = expires;
        self.changed.send_replace(());
        let Approval { id, tool, .. } = &state.requests[place].shown;
        let request = Some(PostedRequest { id: id.clone(), tool: tool.clone(), is_first });
        Ok(Ticket { approvals: self, answer, preview, request })
    }

    pub(crate) fn tidy(&self) {
        drop(self.state());
        self.changed.send_replace(());
    }

    /// The state, without what has left, expired or ended.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.allowances.retain(|allowance| !allowance.has_ended());
        state.requests.retain_mut(|request| {
            request.callers.retain(|caller| !caller.is_closed());
            let is_open = request.expires.map_or(!request.callers.is_empty(), |expires| expires > Instant::now());
            is_open && !request.conversation.ended.is_cancelled()
        });
        state
    }
}

impl Ticket<'_> {
    /// The answer, if it stood before the question was put.
    pub(crate) fn standing_answer(&mut self) -> Option<ToolResult<Scope>> {
        self.answer.try_recv().ok().map(allowed)
    }

    pub(crate) async fn wait(mut self, time_limit: Duration) -> ToolResult<Scope> {
        match timeout(time_limit, &mut self.answer).await {
            Ok(Ok(answer)) => allowed(answer),
            Ok(Err(_)) => Err(ToolError::refused(
                Refusal::Cancelled,
                "This call did not run: the operator allowed it once, and an identical call took that approval.",
            )),
            Err(_) => {
                // An answer given in this very instant must not be lost.
                self.answer.close();
                let pending = || ToolError::refused(Refusal::Pending, "This call is pending the operator's approval.");
                self.standing_answer().unwrap_or_else(|| Err(pending()))
            }
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if !self.answer.is_terminated() {
            self.answer.close();
        }
        self.approvals.changed.send_replace(());
    }
}

fn allowed(answer: Answer) -> ToolResult<Scope> {
    match answer {
        Answer::Allow(scope) => Ok(scope),
        Answer::Deny { reason } => {
            let reason = reason.map(|reason| format!(" The operator says: {reason}")).unwrap_or_default();
            let message =
                format!("The operator denied this call, and it did not run. Do not try it another way.{reason}");
            Err(ToolError::refused(Refusal::Denied, message))
        }
    }
}
