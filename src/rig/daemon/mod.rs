//! The process behind `run`. It never calls a driver: it gives each card's work to child processes,
//! and watches over them.

mod hook;
mod http;
mod metrics;
mod post;
mod process;
mod publisher;
mod roster;
mod supervisor;

use std::ffi::OsString;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, bounded};
use rustix::process::Signal;

use self::hook::Hook;
pub(crate) use self::post::Patience;
use self::post::Post;
use self::process::{Launcher, News};
use self::publisher::{Board, Publisher};
use self::roster::{Roster, Seat};
use self::supervisor::{Clock, Supervisor, TICK};
use super::lane::Lane;
use super::link::{Failure, Report, Role};
use super::snapshot::Running;
use super::tenure::Tenure;
use super::{Error, Presence, Result};
use crate::opencl::{Selection, Survey};
use crate::store::outage;

const SURVEY_TRIES: u32 = 5;

/// Shows the user what the workers say.
pub(crate) trait Screen {
    /// A line for standard output.
    fn output(&mut self, line: &str);

    /// `None` once the worker has no test in hand.
    fn progress(&mut self, worker: u32, task: Option<&Running>);
}

pub(crate) struct Daemon<'a> {
    pub(crate) folder: &'a Path,
    /// A command line that needs no configuration file.
    pub(crate) arguments: Vec<OsString>,
    /// `None` if the work needs no device.
    pub(crate) selection: Option<Selection>,
    pub(crate) replace_missing: bool,
    pub(crate) workers_per_card: u32,
    pub(crate) patience: Patience,
    pub(crate) exit_when_idle: bool,
    pub(crate) ll_once: bool,
    pub(crate) metrics: Option<SocketAddr>,
    pub(crate) on_event: Option<String>,
    pub(crate) stop: &'a AtomicBool,
}

impl Daemon<'_> {
    /// Call this on the main thread. It returns once every worker has ended.
    pub(crate) fn run(&self, screen: &mut dyn Screen) -> Result<()> {
        let is_stopping = || self.stop.load(Relaxed);
        let tenure = outage::outlast("the daemon", is_stopping, || Tenure::take(self.folder));
        let Some(_tenure) = tenure? else { return Ok(()) };
        Presence::await_none(self.folder, is_stopping);
        let board = Board::default();
        self.serve_metrics(&board)?;

        let (sender, news) = bounded(256);
        let launcher = Launcher { arguments: self.arguments.clone(), news: sender };
        let seats = self.seats(&launcher, &news);
        if is_stopping() {
            return Ok(());
        }
        let hook = self.on_event.clone().map(|command| Hook::start(command, self.folder));
        let posts = self.posts(seats?, hook.as_ref());
        self.warn_of_unserved_files(&posts)?;
        let publisher = Publisher::start(self.folder, board, self.metrics.is_some());
        let supervisor =
            Supervisor { daemon: self, posts, launcher, news, hook, publisher, screen };
        supervisor.run()
    }

    fn serve_metrics(&self, board: &Board) -> Result<()> {
        let Some(address) = self.metrics else { return Ok(()) };
        let listener =
            TcpListener::bind(address).map_err(|cause| Error::Listen { address, cause })?;
        log::info!("metrics are at http://{}/metrics", listener.local_addr().unwrap_or(address));
        let board = board.clone();
        http::serve(listener, move || {
            let (snapshot, queue) = &*board.figures();
            metrics::page(snapshot, queue)
        });
        Ok(())
    }

    fn seats(&self, launcher: &Launcher, news: &Receiver<(usize, News)>) -> Result<Vec<Seat>> {
        let Some(selection) = &self.selection else { return Ok(vec![Seat::default()]) };
        let known = Roster::load(self.folder)?;
        let mut roster = known.clone();
        let seats = roster.seat(selection, self.survey(launcher, news)?, self.replace_missing)?;
        if roster != known {
            roster.store(self.folder);
        }
        Ok(seats)
    }

    /// A driver that crashes as it starts up may do better the next time.
    fn survey(&self, launcher: &Launcher, news: &Receiver<(usize, News)>) -> Result<Survey> {
        let mut tries = 1;
        loop {
            match self.try_survey(launcher, news)? {
                Ok(survey) => return Ok(survey),
                Err(crash) if tries == SURVEY_TRIES || self.stop.load(Relaxed) => {
                    return Err(crash.into());
                }
                Err(crash) => log::warn!("{crash}; trying again"),
            }
            tries += 1;
        }
    }

    /// The inner error is for a process that ended without a word.
    fn try_survey(
        &self,
        launcher: &Launcher,
        news: &Receiver<(usize, News)>,
    ) -> Result<std::result::Result<Survey, Failure>> {
        let failure = |cause| Failure::of_device(format!("cannot list the devices: {cause}"));
        let process =
            launcher.launch(0, Role::Survey).map_err(|error| failure(error.to_string()))?;
        let (mut clock, mut outcome) = (Clock::start(), None);
        let mut time_left = self.patience.for_listing_devices();
        while !time_left.is_zero() {
            match news.recv_timeout(TICK).map(|(_, news)| news) {
                Ok(News::Report(Report::Log(level, text))) => supervisor::log(level, &text),
                Ok(News::Report(Report::Surveyed(survey))) => outcome = Some(Ok(survey)),
                Ok(News::Report(Report::Failed(failure))) => outcome = Some(Err(failure)),
                Ok(News::Exited) => {
                    let ending = process.reap();
                    return Ok(outcome.transpose()?.ok_or_else(|| failure(ending)));
                }
                _ if self.stop.load(Relaxed) => process.signal(Signal::KILL),
                _ => {}
            }
            time_left = time_left.saturating_sub(clock.lap());
        }
        process.signal(Signal::KILL);
        Err(failure("a driver hangs".into()).into())
    }

    /// The card at place n has the workers from n times `workers_per_card` on.
    fn posts(&self, seats: Vec<Seat>, hook: Option<&Hook>) -> Vec<Post> {
        let mut posts = Vec::new();
        for Seat { place, card, is_missing } in seats {
            for worker in place * self.workers_per_card..(place + 1) * self.workers_per_card {
                let mut post = Post::new(worker, card.clone(), self.patience);
                if is_missing && let Some((event, hook)) = post.mark_missing().zip(hook) {
                    hook.fire(event, &post.row);
                } else if !is_missing && card.is_some() {
                    log::info!("{post} takes {}", Lane::Worker(worker).work());
                }
                posts.push(post);
            }
        }
        posts
    }

    fn warn_of_unserved_files(&self, posts: &[Post]) -> Result<()> {
        let is_one_card = posts.iter().all(|post| post.row.worker < self.workers_per_card);
        for lane in Lane::all(self.folder)? {
            if let Lane::Worker(number) = lane
                && posts.iter().all(|post| post.row.worker != number)
                && lane.has_work(self.folder)
            {
                let (file, needed) = (lane.work(), u64::from(number) + 1);
                if is_one_card {
                    log::warn!("{file} has work, which only --workers {needed} would take");
                } else {
                    log::warn!("{file} has work, but no card has worker {number}");
                }
            }
        }
        Ok(())
    }
}
