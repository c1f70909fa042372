//! Running the commands that a connection has gathered, and sending their answers in order.

use std::time::Duration;

use super::Connection;
use crate::commands::{Answer, Command, Handler, Run};
use crate::database::Database;
use crate::failure::Failure;
use crate::members::Members;
use crate::parse::weight;
use crate::pipeline;
use crate::reply::Reply;
use crate::server::Server;
use crate::wire::End;

impl<'a> Connection<'a> {
    /// Runs them all even if the client goes meanwhile, so that it cannot leave half a transaction by hanging up.
    pub(super) async fn run_gathered(&mut self) -> Result<(), End> {
        let mut commands = std::mem::take(&mut self.gathered);
        let own_weight = commands.iter().map(|command| weight(&command.arguments)).sum();
        let (mut rest, mut sent) = (&commands[..], Ok(()));
        while let [first, later @ ..] = rest {
            self.in_hand = own_weight;
            let is_allowed = |command: &Command| self.session.may_run(self.server, command.spec).is_ok();
            let group = if later.is_empty() { Vec::new() } else { pipeline::group(rest, is_allowed) };
            rest = &rest[group.len().max(1)..];
            if group.len() > 1 {
                for answer in Box::pin(self.run_group(&group)).await {
                    self.send_unless_failed(answer, &mut sent).await;
                }
                tokio::task::consume_budget().await;
            } else if let Some(answer) = self.run_one(first).await {
                self.send_unless_failed(answer, &mut sent).await;
            }
        }
        commands.clear();
        commands.shrink_to(128);
        (self.gathered, self.in_hand) = (commands, 0);
        sent
    }

    /// `None` for the commands that steer the connection, which are never gathered.
    async fn run_one(&mut self, command: &Command) -> Option<Answer> {
        let (spec, arguments) = (command.spec, command.own_arguments());
        match spec.run {
            Run::Control(_) => None,
            Run::Session(run) => {
                let reply = Reply::of(run(&mut self.session, self.server, arguments));
                self.wire.output.protocol = self.session.protocol;
                Some(reply.into())
            }
            Run::Data(run) => {
                let began = self.server.env.instant();
                let answer = match self.open(command).await {
                    Ok(database) => run(&database, arguments).await,
                    Err(failure) => Reply::Error(failure).into(),
                };
                self.observe(command, self.server.env.instant() - began, &answer);
                Some(answer)
            }
        }
    }

    async fn open(&mut self, Command { spec, .. }: &Command) -> Result<Database<'a>, Failure> {
        self.session.may_run(self.server, spec)?;
        Ok(Database::open(self.server, self.session.database, spec.writes() && spec.has_keys()).await?)
    }

    pub(super) fn observe(&self, command: &Command, took: Duration, answer: &Answer) {
        if let Some(observer) = &self.server.config.observer {
            observer.served(command.spec.name, took, answer.failure().map(Failure::code));
        }
    }

    async fn run_group(&mut self, group: &[(Handler, &Command)]) -> Vec<Answer> {
        let writes = group.iter().any(|(_, command)| command.spec.writes());
        let began = self.server.env.instant();
        let answers: Vec<_> = match Database::open(self.server, self.session.database, writes).await {
            Ok(database) => pipeline::run(&database, group).await,
            Err(error) => group.iter().map(|_| Reply::Error(error.clone().into()).into()).collect(),
        };
        let took = self.server.env.instant() - began;
        group.iter().zip(&answers).for_each(|((_, command), answer)| self.observe(command, took, answer));
        self.in_hand += answers.iter().map(Answer::weight).sum::<usize>();
        answers
    }

    async fn send_unless_failed(&mut self, answer: Answer, sent: &mut Result<(), End>) {
        if sent.is_ok() {
            *sent = self.send(answer).await;
        }
    }

    pub(super) async fn send(&mut self, answer: Answer) -> Result<(), End> {
        match answer {
            Answer::Whole(reply) => self.wire.output.reply(&reply),
            Answer::Streamed(members) => Box::pin(self.stream(*members)).await?,
        }
        if self.wire.is_full() { self.wire.flush(self.held()).await } else { Ok(()) }
    }

    async fn stream(&mut self, mut members: Members) -> Result<(), End> {
        let (Server { sets, env, .. }, count, held) =
            (self.server, members.left, self.held() + members.weight());
        let mut page = members.page(sets, env).await;
        if let Err(error) = page {
            self.wire.output.reply(&Reply::Error(error.into()));
            return Ok(());
        }
        self.wire.output.list(members.shape, count);
        loop {
            let strings = page.map_err(|error| End::CutOff(format!("a reply failed half-way: {error}")))?;
            strings.into_iter().for_each(|member| self.wire.output.bulk(&member));
            if members.left == 0 {
                return Ok(());
            }
            if self.wire.is_full() {
                self.wire.flush(held).await?;
            }
            tokio::task::yield_now().await;
            page = members.page(sets, env).await;
        }
    }
}
