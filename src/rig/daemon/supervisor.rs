//! The daemon's loop: hears the workers, keeps their time, and decides when all is over.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::Receiver;
use rustix::process::Signal;
use sd_notify::NotifyState;

use super::hook::{Event, Hook};
use super::post::Post;
use super::process::{Launcher, News};
use super::publisher::Publisher;
use super::{Daemon, Screen};
use crate::rig::Result;
use crate::rig::lane::Lane;
use crate::rig::link::{Failure, Report};
use crate::rig::overview::LONGEST_GAP;
use crate::rig::snapshot::{Snapshot, State, unix_time};
use crate::rig::tenure::host_name;

pub(super) const TICK: Duration = Duration::from_millis(100);
/// A worker gives up on its disk after 4 s, and the daemon must be gone within 5.
const TIME_TO_STOP: Duration = Duration::from_millis(4300);
const BUSY_GAP: Duration = Duration::from_secs(2);
/// With `--exit-when-idle`, how long idle workers wait for lines, results and locks that another
/// process holds. It may have been killed, and be on its way out.
const WAIT_FOR_STRANGERS: Duration = Duration::from_secs(5);

pub(super) struct Supervisor<'a> {
    pub(super) daemon: &'a Daemon<'a>,
    pub(super) posts: Vec<Post>,
    pub(super) launcher: Launcher,
    pub(super) news: Receiver<(usize, News)>,
    pub(super) hook: Option<Hook>,
    pub(super) publisher: Publisher,
    pub(super) screen: &'a mut dyn Screen,
}

/// Counts only the time for which the daemon was listening. After Ctrl-Z or a blocked terminal, the
/// workers must not seem to have been silent.
pub(super) struct Clock(Instant);

impl Clock {
    pub(super) fn start() -> Self {
        Self(Instant::now())
    }

    pub(super) fn lap(&mut self) -> Duration {
        std::mem::replace(&mut self.0, Instant::now()).elapsed().min(3 * TICK)
    }
}

impl Supervisor<'_> {
    pub(super) fn run(mut self) -> Result<()> {
        let started = unix_time(SystemTime::now());
        let about = Snapshot {
            pid: std::process::id(),
            host: host_name(),
            started,
            ll_once: self.daemon.ll_once,
            ..Snapshot::default()
        };
        notify(&[NotifyState::Ready]);
        self.supervise(&about);
        notify(&[NotifyState::Stopping]);
        self.stop_workers();
        self.publish(&Snapshot { has_ended: true, ..about });
        let outcome = self.outcome();
        self.publisher.finish();
        if let Some(hook) = self.hook {
            hook.finish(self.daemon.stop);
        }
        outcome
    }

    fn supervise(&mut self, about: &Snapshot) {
        let ping_every = sd_notify::watchdog_enabled().map(|limit| limit / 4);
        let (mut clock, mut pinged, mut published) =
            (Clock::start(), Instant::now(), Instant::now());
        let (mut idle_for, mut shown) = (Duration::ZERO, Vec::new());
        while !self.is_stopping() {
            let time = clock.lap();
            for tag in 0..self.posts.len() {
                let event = self.posts[tag].pass(time, &self.launcher, tag);
                self.fire(event, tag);
            }
            let states: Vec<_> = self.posts.iter().map(|post| post.row.state).collect();
            let is_out = |state: &State| !state.takes_work() || *state == State::Stopped;
            let is_quiet = states.iter().all(|state| is_out(state) || *state == State::Idle);
            idle_for = if is_quiet { idle_for + time } else { Duration::ZERO };
            if states.iter().all(is_out) {
                return;
            }
            if self.daemon.exit_when_idle && idle_for > WAIT_FOR_STRANGERS {
                let folder = self.daemon.folder.display();
                return log::warn!("exiting: another process holds all that is left in {folder}");
            }

            if states != shown
                || published.elapsed() >= if is_quiet { LONGEST_GAP } else { BUSY_GAP }
            {
                self.publish(about);
                published = Instant::now();
            }
            if states != shown {
                notify(&[NotifyState::Status(&summary(&states))]);
                shown = states;
            }
            if ping_every.is_some_and(|gap| pinged.elapsed() >= gap) {
                notify(&[NotifyState::Watchdog]);
                pinged = Instant::now();
            }
            self.listen(false);
        }
    }

    fn stop_workers(&mut self) {
        let start = Instant::now();
        self.posts.iter().for_each(|post| post.signal(Signal::TERM));
        let is_anyone_left = |posts: &[Post]| posts.iter().any(Post::is_alive);
        while is_anyone_left(&self.posts) && start.elapsed() < TIME_TO_STOP - TICK {
            self.listen(true);
        }
        for post in self.posts.iter().filter(|post| post.is_alive()) {
            post.signal(Signal::KILL);
            log::warn!("{post} is ended without waiting longer; its last checkpoint stands");
        }
        while is_anyone_left(&self.posts) && start.elapsed() < TIME_TO_STOP + 2 * TICK {
            self.listen(true);
        }
    }

    /// Takes in one piece of news, if it comes within a tick.
    fn listen(&mut self, is_ending: bool) {
        let Ok((tag, news)) = self.news.recv_timeout(TICK) else { return };
        let (is_alone, is_ending) = (self.posts.len() == 1, is_ending || self.is_stopping());
        let post = &mut self.posts[tag];
        let worker = post.row.worker;
        match &news {
            News::Report(Report::Log(level, text)) if is_alone => log(*level, text),
            News::Report(Report::Log(level, text)) => {
                log(*level, &format!("worker {worker}: {text}"))
            }
            News::Report(Report::Output(line)) => self.screen.output(line),
            News::Report(Report::Running(task)) => self.screen.progress(worker, Some(task)),
            News::Report(Report::RunEnded) | News::Exited => self.screen.progress(worker, None),
            News::Report(_) => {}
        }
        let event = match news {
            News::Report(report) => post.hear(report),
            News::Exited => post.exited(is_ending),
        };
        self.fire(event, tag);
    }

    /// A worker's failure is the daemon's if no other is left, or if lines are left for it.
    fn outcome(&self) -> Result<()> {
        let is_total = self.posts.iter().all(|post| post.failure.is_some());
        let counts =
            |post: &&Post| is_total || Lane::Worker(post.row.worker).has_work(self.daemon.folder);
        let failed =
            self.posts.iter().filter(counts).find_map(|post| Some((post, post.failure.clone()?)));
        match failed.filter(|_| !self.is_stopping()) {
            Some((post, failure)) => {
                Err(Failure { cause: format!("{post} cannot go on: {failure}"), ..failure }.into())
            }
            None => Ok(()),
        }
    }

    fn publish(&self, about: &Snapshot) {
        let workers = self.posts.iter().map(|post| post.row.clone()).collect();
        let updated = unix_time(SystemTime::now());
        self.publisher.publish(Snapshot { updated, workers, ..about.clone() });
    }

    fn fire(&self, event: Option<Event>, tag: usize) {
        if let Some((hook, event)) = self.hook.as_ref().zip(event) {
            hook.fire(event, &self.posts[tag].row);
        }
    }

    fn is_stopping(&self) -> bool {
        self.daemon.stop.load(Relaxed)
    }
}

/// Passes on a child's log entry.
pub(super) fn log(level: usize, text: &str) {
    let level = log::Level::iter().find(|known| *known as usize == level);
    log::log!(level.unwrap_or(log::Level::Info), "{text}");
}

/// As in "3 working, 1 idle".
fn summary(states: &[State]) -> String {
    let count = |state| (states.iter().filter(|&&found| found == state).count(), state);
    let counts = State::ALL.map(count).into_iter().filter(|&(count, _)| count > 0);
    counts.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}

/// Does nothing outside systemd.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log::debug!("cannot notify the service manager: {error}");
    }
}
